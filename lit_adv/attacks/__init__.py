"""Attacks. Each turns a model and samples into results, and leaves writing them to others."""

# What --attack takes, beside a full class path.
ATTACKS = {
    "doodle": "lit_adv.attacks.doodle.Doodle",
    "simba": "lit_adv.attacks.simba.SimBA",
    "object-simba": "lit_adv.attacks.simba.ObjectSimBA",
    "simba-dct": "lit_adv.attacks.simba_dct.SimBADCT",
    "nes": "lit_adv.attacks.nes.NES",
    "bandits": "lit_adv.attacks.bandits.Bandits",
    "square": "lit_adv.attacks.square.Square",
    "adaptive": "lit_adv.attacks.adaptive.Adaptive",
    "guided": "lit_adv.attacks.guided.Guided",
}
