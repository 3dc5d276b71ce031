"""Turning jsonargparse's complaints into a line that names the option."""

import re

from lit_adv.errors import did_you_mean, some


def explain(message: str, options: list[str]) -> str:
    """
    >>> explain("Group 'data' does not accept option 'limt'", ["data.limit", "data.root"])
    'There is no option data.limt. Did you mean --data.limit?'
    """
    if found := re.search(r"unrecognized arguments: (\S+)", message, re.IGNORECASE):
        return _unknown(found[1].partition("=")[0].lstrip("-"), options)
    if found := re.search(r"Group '(.+?)' does not accept option '(.+?)'", message):
        return _unknown(f"{found[1]}.{found[2]}", options)
    if found := re.search(r"Option '(.+?)' is not accepted", message):
        return _unknown(found[1], options)
    if found := re.search(r'Parser key "(\w+)":\s*Unable to load config', message):
        members = [f"--{option}" for option in options if option.startswith(f"{found[1]}.")]
        return f"--{found[1]} is a group of options here: {some(members)}."
    keys = re.findall(r'Parser key "(.+?)"', message)
    given = re.search(r"(?:Given|Got) value: (.*)", message)
    if keys and given:
        names = [keys[-1], *options]
        option = next((name for name in names if name in options and f".{name}".endswith(f".{keys[-1]}")), keys[-1])
        kinds = dict.fromkeys(_plain(kind) for kind in re.findall(r"Expected an? (.+?)(?:\. Got|$)", message, re.M))
        return f"--{option} takes {' or '.join(kinds) or 'another value'}, not {given[1][:80]}."
    return " ".join(message.split())[:400]


def _unknown(name: str, options: list[str]) -> str:
    # An attack's options are reported without their group.
    spellings = {option.removeprefix("attack."): option for option in options} | {option: option for option in options}
    if name in spellings:
        return f"--{spellings[name]} is an option of another attack. Put its --attack NAME first."
    hint = did_you_mean(name, spellings, show=lambda spelling: f"--{spellings[spelling]}")
    return f"There is no option {name}.{hint}"


def _plain(kind: str) -> str:
    return re.sub(r"<class '(.+)'>", r"\1", kind).replace("NoneType", "null").replace("typing.Literal", "one of ")
