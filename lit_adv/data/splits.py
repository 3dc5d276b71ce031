"""Seeded, stratified splits."""

from collections import defaultdict

from lit_adv.data.layouts import ImageFile
from lit_adv.seeding import stable_hash

Splits = dict[str, list[ImageFile]]


def split_images(digests: dict[ImageFile, str], val_share: float, test_share: float, seed: int) -> Splits:
    """Shares each class out among train, val and test.

    Splits that the folders give are kept, and a missing one is taken from the training images. Copies of one
    file, told by their `digests`, stay together, so that none is both trained on and held out. Where the folders
    part them, those in test are kept, or else those in val, and the others are left out.
    """
    given = {file.split for file in digests}
    shares = {name: share for name, share in [("test", test_share), ("val", val_share)] if name not in given}

    held_out = {digest: name for name in ("val", "test") for file, digest in digests.items() if file.split == name}
    decided = dict[str, str](held_out)
    undecided = {digest: file.class_name for file, digest in digests.items() if digest not in decided}
    by_class = defaultdict(list)
    for digest in sorted(undecided, key=lambda digest: stable_hash(seed, digest)):
        by_class[undecided[digest]].append(digest)
    for members in by_class.values():
        total = len(members)
        for name, share in shares.items():
            # A small class is still in every split, as long as one image is left to train on.
            for _ in range(min(max(1, round(share * total)), len(members) - 1)):
                decided[members.pop()] = name

    splits: Splits = {"train": [], "val": [], "test": []}
    for file, digest in digests.items():
        if held_out.get(digest, file.split) == file.split:
            splits[decided.get(digest, "train")].append(file)
    return splits
