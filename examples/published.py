"""Four results of learning theory, with simulated instances on top of the predicted curves."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxmf import channels, planted, priors, theory
from jaxmf.plot.style import COLORS, MARKERS, new_figure, save


def main(out: Path = Path("published.png"), small: bool = False) -> None:
    n, points, dots = (200, 5, 1) if small else (2000, 80, 5)
    figure, panels = new_figure(2, 2, size=(4.6, 3.5))

    def draw(
        panel: Any,
        span: tuple[float, float],
        prior: priors.Prior,
        channel: channels.Channel,
        student: Any = None,
        label: str | None = None,
        measure: str = "generalization_error",
    ) -> None:
        rates, few, style = (
            np.linspace(*span, points),
            np.linspace(*span, dots + 2)[1:-1],
            len(panel.lines) // 2,
        )
        curve = theory.state_evolution(prior, channel, rates, student=student, tol=1e-5)
        model = planted.GLM(prior, channel, student)
        runs = [planted.simulate(seed, model, n, rate) for seed, rate in enumerate(few)]
        panel.plot(rates, getattr(curve, measure), color=COLORS[style], label=label)
        panel.plot(few, [getattr(run, measure) for run in runs], MARKERS[style], color=COLORS[style], ms=4)
        panel.set(xlabel=r"$\alpha$", ylabel="generalization error")

    normal, logistic = priors.Gaussian(), channels.Loss("logistic")
    for l2 in (0.003, 0.25):
        ridge = priors.Penalty(l2=l2), channels.Loss("square")
        draw(panels[0], (0.05, 1.95), normal, channels.Gaussian(0.25), ridge, f"penalty {l2}")
    panels[0].set_title("double descent of ridge")
    panels[0].legend()
    if not small:
        for loss, l2 in ("square", 0.571), ("hinge", 0.1), ("logistic", 0.01):
            student = priors.Penalty(l2=l2), channels.Loss(loss)
            draw(panels[1], (1, 7), normal, channels.Sign(), student, f"{loss}, penalty {l2}")
        draw(panels[1], (1, 7), normal, channels.Sign(), label="Bayes")
        panels[1].set(title="learning a perceptron", yscale="log")
        panels[1].legend()

        draw(
            panels[2],
            (2.05, 5),
            normal,
            channels.Sign(1e8),
            (priors.Penalty(), logistic),
            None,
            "self_overlap",
        )
        panels[2].axvline(2, color="0.5", linestyle=":")
        panels[2].set(title="logistic fit of random labels", ylabel="mean square of a weight", yscale="log")

        draw(panels[3], (0.9, 2.0), priors.Binary(), channels.Door(0.67449))
        for rate in (1.0, 1.566):
            panels[3].axvline(rate, color="0.5", linestyle=":")
        panels[3].set_title("binary weights behind a door")
    figure.suptitle(f"Lines: theory. Markers: one instance each, N = {n}")
    save(figure, out)


if __name__ == "__main__":
    main()
