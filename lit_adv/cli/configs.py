"""Finding and reading what `--config` names."""

from pathlib import Path
from typing import Any

import yaml

from lit_adv.errors import UserError, did_you_mean

_PACKAGE = Path(__file__).parents[1]
# A wheel has the configs inside the package, and a checkout has them beside it.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_GROUPS = ("attack", "data", "model", "trainer", "init_args")


class _Loader(yaml.SafeLoader):
    """PyYAML's own keeps the last of two equal keys, and so would drop a group's settings in silence."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node


def find_config(name: str) -> Path:
    """It is looked for in the working directory, then among the shipped configs."""
    path = next((path for path in (Path(name).expanduser(), SHIPPED / name) if path.is_file()), None)
    if path is None:
        shipped = sorted(path.relative_to(SHIPPED).as_posix() for path in SHIPPED.rglob("*.yaml"))
        raise UserError(
            f"There is no config {name}.{did_you_mean(name, shipped)}\nThe shipped ones are {', '.join(shipped)}."
        )
    return path


def read_config(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            settings = yaml.load(file, _Loader) or {}
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid UTF-8 YAML: {error}") from error
    if not isinstance(settings, dict):
        raise UserError(f"{path} holds no settings.\nWrite them as `name: value` lines, as --print_config does.")
    return _without_empty_groups(settings)


def _without_empty_groups(settings: dict[str, Any]) -> dict[str, Any]:
    """A group whose lines have all been deleted or commented out is no setting."""
    return {
        key: _without_empty_groups(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if value is not None or key not in _GROUPS
    }
