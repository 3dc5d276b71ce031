"""The page of `lit-adv draw`."""
