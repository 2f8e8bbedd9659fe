"""Compare the optimisers on shifted test functions, and print the tables of docs/optimizers.md.

python benchmarks/optimizers.py --plot docs/images/optimizers.png
python benchmarks/optimizers.py --populations 3 4 6 8 12 20
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from scipy.stats import wilcoxon
from tqdm import tqdm

from featurebank.tune.optimizers import OPTIMIZERS

RIVALS = ("random", "tpe")


# Each takes offsets from its minimum, which is 0, and scales the box to its customary domain.
def rastrigin(offsets):
    z = 5.12 * offsets
    return np.sum(z**2 + 10 - 10 * np.cos(2 * np.pi * z), axis=1)


def rosenbrock(offsets):
    z = 2.048 * offsets + 1
    return np.sum(100 * (z[:, 1:] - z[:, :-1] ** 2) ** 2 + (1 - z[:, :-1]) ** 2, axis=1)


def ackley(offsets):
    z = 32.768 * offsets
    funnel = 20 * np.exp(-0.2 * np.sqrt(np.mean(z**2, axis=1)))
    return 20 + np.e - funnel - np.exp(np.mean(np.cos(2 * np.pi * z), axis=1))


def griewank(offsets):
    z = 600 * offsets
    ripple = np.prod(np.cos(z / np.sqrt(np.arange(1, z.shape[1] + 1))), axis=1)
    return 1 + np.sum(z**2, axis=1) / 4000 - ripple


FUNCTIONS = (rastrigin, rosenbrock, ackley, griewank)
TITLES = [function.__name__.title() for function in FUNCTIONS]


def curves(name, budget, dimensions, seeds, population=None):
    """The best cost so far, by function, run and evaluation. The seed places the minimum."""
    found = []
    for index, function in enumerate(FUNCTIONS):
        for seed in seeds:
            rng = np.random.default_rng([index, seed])
            minimum = rng.uniform(-0.8, 0.8, dimensions)
            optimizer = OPTIMIZERS[name](dimensions, budget, rng.integers(2**32), population)
            costs = []
            while not optimizer.done:
                costs.append(function(optimizer.ask() - minimum))
                optimizer.tell(costs[-1])
            found.append(np.minimum.accumulate(np.concatenate(costs)))
    return np.reshape(found, (len(FUNCTIONS), len(seeds), budget))


def ratio(costs, rival):
    return np.exp(np.mean(np.log(costs / rival)))


def verdict(costs, rival):
    """The geometric mean of the paired ratios, and whether they differ from 1 beyond chance."""
    if costs is rival:
        return ""
    differences = np.log(costs / rival).ravel()
    if wilcoxon(differences).pvalue >= 0.01:
        return f"{ratio(costs, rival):.2f}, unclear"
    return f"{ratio(costs, rival):.2f}, {'better' if differences.mean() < 0 else 'worse'}"


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |")
    print()


def print_comparison(budget, results):
    final = {name: found[..., -1] for name, found in results.items()}
    print(f"### {budget} evaluations\n")
    print_table(
        ["Optimiser", *TITLES, *(f"Against {rival}" for rival in RIVALS)],
        [
            [f"`{name}`"]
            + [f"{runs.mean():.1f} ± {runs.std(ddof=1):.1f}" for runs in final[name]]
            + [verdict(final[name], final[rival]) for rival in RIVALS]
            for name in sorted(final, key=lambda name: ratio(final[name], final["random"]))
        ],
    )


def plot(results, path):
    figure = Figure(figsize=(11, 7), layout="constrained")
    colours = colormaps["Paired"].colors[:10] + colormaps["Dark2"].colors[5:7]
    for index, axes in enumerate(figure.subplots(2, 2, sharex=True).flat):
        axes.set_prop_cycle(color=colours)
        for name, found in results.items():
            style = {"random": "k:", "tpe": "k--"}.get(name, "-")
            evaluations = np.arange(1, found.shape[2] + 1)
            axes.plot(evaluations, np.median(found[index], axis=0), style, label=name)
        axes.set(title=TITLES[index], yscale="log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_minor_formatter("")
    figure.supxlabel("Evaluations")
    figure.supylabel("Best cost so far, median of the runs")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=90)


def print_populations(populations, budget, dimensions, runs):
    seeds = range(1000, 1000 + runs)  # the comparison never sees the minima that chose populations
    baseline = curves("random", budget, dimensions, seeds)[..., -1]
    rows = []
    for name in tqdm([name for name in OPTIMIZERS if name not in RIVALS], disable=None):
        final = [curves(name, budget, dimensions, seeds, size)[..., -1] for size in populations]
        rows.append([f"`{name}`", *(f"{ratio(costs, baseline):.2f}" for costs in final)])
    print(f"### {budget} evaluations: cost against random search, by population\n")
    print_table(["Optimiser", *map(str, populations)], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--budgets", type=int, nargs="+", default=[30, 100, 200])
    parser.add_argument("--dimensions", type=int, default=5)
    parser.add_argument("--runs", type=int, default=20, help="for each function")
    parser.add_argument("--plot", type=Path, help="draw convergence at the last budget")
    parser.add_argument("--populations", type=int, nargs="+", help="compare these sizes instead")
    options = parser.parse_args()

    if options.populations:
        for budget in options.budgets:
            print_populations(options.populations, budget, options.dimensions, options.runs)
        return
    for budget in options.budgets:
        results = {
            name: curves(name, budget, options.dimensions, range(options.runs))
            for name in tqdm(OPTIMIZERS, disable=None)
        }
        print_comparison(budget, results)
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
