"""Run folders with chosen results, written without a search."""

import csv
from pathlib import Path

import torch

from lit_adv.files import marked_config
from lit_adv.runs.folder import RunFolder
from lit_adv.runs.result import Result

CLASSES = ["<b>cat</b> & dog", "=1+1", "sea_horse", "猫 $x^2$", "</script><img src=x onerror=alert(1)>"]


def perturbation(id, queries, success=True, label=0, l2=2.0):
    details = {"queries": queries, "max_queries": 100, "l2": l2, "psnr": 40.0, "ssim": 0.9, "target": None}
    return _result(id, label, success, details | {"region_rule": "whole", "region_area": 1.0})


def doodle(id, area, success=True, label=0):
    details = {"area": area, "robustness": 0.9 * success, "passes": 50, "validated": success}
    return _result(id, label, success, details | {"validated_after": 20 if success else None})


def _result(id, label, success, details):
    clean = torch.full((3, 16, 16), 0.6)
    prediction = (label + success) % len(CLASSES)
    return Result(id, label, prediction, success, "budget", 0.9, 0.6, clean, clean.tril(), details)


def store(path, results, finished=True, **settings):
    folder = RunFolder(path)
    named = {f"attack.{key}": value for key, value in settings.items()}
    with folder.writing(marked_config("attack", ""), {"attack": "some.Attack", "model": "toy"} | named):
        for result in results:
            folder.add(result)
        folder.update_summary(finished=finished, classes=CLASSES)
    return path


def table(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
