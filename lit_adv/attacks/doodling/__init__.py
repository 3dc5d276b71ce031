"""The two searches behind `lit_adv.Doodle`, and the measures of a finished doodle."""
