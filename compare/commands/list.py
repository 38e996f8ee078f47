"""List the built-in scenarios and methods, or the parameters of one."""

import argparse
import json

_WORDS = {"real": "numbers", "class": "classes", "count": "counts"}


def _models(estimators: dict[str, str]) -> str:
    return ", ".join(_WORDS.get(name, name) for name in estimators)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="a scenario or a method")


def execute(args: argparse.Namespace) -> int:
    from compare.keys import choice
    from compare.methods.catalog import CATALOG as METHODS
    from compare.scenarios.catalog import CATALOG as SCENARIOS

    if args.name is None:
        width = max(map(len, [*SCENARIOS, *METHODS]))
        print("Scenarios")
        for name, scenario in SCENARIOS.items():
            print(f"  {name:{width}}  {scenario.summary}")
        print("\nMethods")
        for name, method in METHODS.items():
            only = f" ({_models(method.estimators)} only)" if len(method.estimators) < 3 else ""
            print(f"  {name:{width}}  {method.summary}{only}")
        print("\nklrisk list NAME shows the parameters of one.")
        return 0
    choice("The name", args.name, [*SCENARIOS, *METHODS])
    if args.name in SCENARIOS:
        print(f'# {SCENARIOS[args.name].summary}\n[[scenario]]\nname = "{args.name}"')
        for key, value in SCENARIOS[args.name].defaults.items():
            print(f"# {key} is unset" if value is None else f"{key} = {json.dumps(value)}")
    else:
        method = METHODS[args.name]
        keys = method.keys + method.preprocessing + (("model",) if method.user_model else ())
        print(f'# {method.summary}\n[[method]]\nname = "{args.name}"')
        print(f"# Models: {_models(method.estimators)}\n# Parameters: {', '.join(keys)}")
    return 0
