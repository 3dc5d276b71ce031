"""Attacks. Each turns a model and samples into results, and writes nothing."""

# What --attack takes, beside a full class path.
ATTACKS = {"doodle": "lit_adv.attacks.doodle.Doodle"}
