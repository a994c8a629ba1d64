"""advise, agent learn and compare-policies."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from prognosa.cli import options
from prognosa.support import layouts
from prognosa.support.output import atomic_file, check_csv, check_output, write_csv
from prognosa.support.wording import counted

if TYPE_CHECKING:
    from prognosa.api.agent import Decider

app = typer.Typer()
agent_app = typer.Typer(help="The self-evolving agent behind advise --policy sage.", no_args_is_help=True)
app.add_typer(agent_app, name="agent")

AGENT = "The agent"
Address = Annotated[
    str | None,
    typer.Option(
        "--llm", metavar="URL", help="An OpenAI-compatible server, ending in /v1.", rich_help_panel=AGENT
    ),
]
LlmModel = Annotated[
    str | None, typer.Option(metavar="NAME", help="Needed if the server has several.", rich_help_panel=AGENT)
]
LlmTimeout = Annotated[
    float, typer.Option(metavar="N", help="Seconds to wait for each answer.", rich_help_panel=AGENT)
]
LlmRequests = Annotated[int, options.whole_number(1, 256, help="Requests at once.", rich_help_panel=AGENT)]
LlmMaxTokens = Annotated[
    int, options.whole_number(1, help="The most for one answer, thinking included.", rich_help_panel=AGENT)
]
Simple = Annotated[
    bool, typer.Option("--simple-decider", help="Decide by arithmetic, with no LLM.", rich_help_panel=AGENT)
]
InnerModels = Annotated[int, typer.Option(metavar="N", help="How many models vote.", rich_help_panel=AGENT)]
Passes = Annotated[
    int, typer.Option(metavar="N", help="Episodes for each training patient.", rich_help_panel=AGENT)
]
Patients = Annotated[
    int, typer.Option(metavar="N", help="The most patients to practise on.", rich_help_panel=AGENT)
]
BurdenWeight = Annotated[
    float, typer.Option(metavar="N", help="Higher makes the agent thriftier.", rich_help_panel=AGENT)
]


Threshold = Annotated[
    str | None,
    typer.Option(
        metavar="RISK",
        help="A risk at --months that would change care, such as 20%. Tests are then valued by the chance "
        "of crossing it.",
    ),
]


def _decider(
    address: str | None, name: str | None, timeout: float, requests: int, max_tokens: int, simple: bool
) -> "Decider":
    from prognosa.api.agent import Llm
    from prognosa.support.errors import InputError

    if simple == (address is not None):
        raise InputError(
            "The agent needs one decider: --llm with the address of your server (there is no default), "
            "or --simple-decider."
        )
    return (
        "simple"
        if address is None
        else Llm(address, name, timeout, concurrency=requests, max_tokens=max_tokens)
    )


@app.command()
def advise(
    model: options.ModelPath,
    cohort: options.CohortPath,
    out: options.OutCsv,
    policy: Annotated[str, typer.Option(metavar="NAME", help="value, or sage for the agent.")] = "value",
    budget: Annotated[
        float | None,
        typer.Option(
            metavar="B",
            help="The mean burden a patient.",
            show_default="the first test and 3/8 of the rest",
        ),
    ] = None,
    replay: Annotated[
        bool, typer.Option("--replay", help="Reveal complete patients' tests one at a time.")
    ] = False,
    months: Annotated[
        float | None,
        typer.Option(
            metavar="M", help="The month at which reasons give survival.", show_default="the model's"
        ),
    ] = None,
    threshold: Threshold = None,
    device: options.Device = "auto",
    memory: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder from agent learn.", rich_help_panel=AGENT)
    ] = None,
    llm: Address = None,
    llm_model: LlmModel = None,
    llm_timeout: LlmTimeout = 120,
    llm_requests: LlmRequests = 8,
    llm_max_tokens: LlmMaxTokens = 16_384,
    simple_decider: Simple = False,
    force: options.Force = False,
) -> None:
    """Say which test, if any, is worth its burden for each patient's prognosis, and why."""
    import prognosa
    from prognosa.api.advice import SCOPE

    check_csv(out, beside=[audit := f"{out.stem}.audit.jsonl"])
    trained, agent = prognosa.load(model, device), None
    if policy == "sage":
        from prognosa.api.agent import load_agent

        decider = _decider(llm, llm_model, llm_timeout, llm_requests, llm_max_tokens, simple_decider)
        if memory is None:
            raise prognosa.InputError("The agent needs --memory, a folder built by `prognosa agent learn`.")
        agent = load_agent(trained, memory, decider)
    elif policy == "value" and (memory or llm or simple_decider):
        raise prognosa.InputError("The value policy uses no memory and no decider. Add --policy sage.")
    patients = prognosa.read_cohort(cohort, outcomes=False)
    for note in patients.notes:
        typer.echo(note, err=True)
    table = prognosa.advise(
        trained,
        patients,
        policy=policy,
        budget=budget,
        replay=replay,
        months=months,
        threshold=threshold,
        agent=agent,
    )
    with atomic_file(out) as scratch:
        write_csv(table, scratch)
        if agent is not None:
            agent.write_audit(scratch.with_name(audit))
    typer.echo(f"Wrote advice for {counted(len(table), 'patient')} to {out}")
    if agent is not None:
        typer.echo(f"Wrote the audit of each decision to {out.with_name(audit)}")
    if replay:
        typer.echo(f"The mean burden was {table['burden'].mean():.3g}.")
    typer.echo(SCOPE)


@agent_app.command()
def learn(
    model: options.ModelPath,
    cohort: options.CohortPath,
    out: Annotated[Path, typer.Option("--out", metavar="MEMORY", help="The folder for the memory.")],
    seed: options.Seed = 0,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    llm: Address = None,
    llm_model: LlmModel = None,
    llm_timeout: LlmTimeout = 120,
    llm_requests: LlmRequests = 8,
    llm_max_tokens: LlmMaxTokens = 16_384,
    simple_decider: Simple = False,
    inner_models: InnerModels = 5,
    passes: Passes = 3,
    patients: Patients = 1000,
    burden_weight: BurdenWeight = 1.0,
    force: options.Force = False,
) -> None:
    """Build the agent's memory from the model's training cohort. Run it again to resume."""
    import prognosa
    from prognosa.api.agent import Practice, learn_agent

    decider = _decider(llm, llm_model, llm_timeout, llm_requests, llm_max_tokens, simple_decider)
    practice = Practice(inner_models, passes, patients, burden_weight, seed)
    with prognosa.workers(jobs, cluster):
        agent = learn_agent(
            prognosa.load(model, device), prognosa.read_cohort(cohort), out, decider, practice
        )
    for rule in agent.rules:
        typer.echo(rule.words(agent.cases))
    typer.echo(
        f"Saved {len(agent.experience.episodes)} episodes and {len(agent.rules)} rules in {out}. "
        "It holds patients' data: do not share it with the model."
    )


@app.command()
def compare_policies(
    cohort: options.CohortPath,
    out: options.OutFolder,
    model: Annotated[str, typer.Option(metavar="NAME", help=options.MODEL_HELP)] = "bayes",
    budget: Annotated[
        list[float] | None,
        typer.Option(
            metavar="B", help="A mean burden to try. Repeatable.", show_default="six across the range"
        ),
    ] = None,
    folds: Annotated[str, typer.Option(metavar="N|FILE", help="Folds of the complete patients.")] = "5",
    repeats: Annotated[int, options.whole_number(1, help="How many times to draw the folds.")] = 1,
    threshold: Threshold = None,
    months: Annotated[float | None, typer.Option(metavar="M", help="The month of --threshold.")] = None,
    modalities: options.Modalities = None,
    assignments: options.Assignments = None,
    settings: options.SettingsFile = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    llm: Address = None,
    llm_model: LlmModel = None,
    llm_timeout: LlmTimeout = 120,
    llm_requests: LlmRequests = 8,
    llm_max_tokens: LlmMaxTokens = 16_384,
    simple_decider: Simple = False,
    ablations: Annotated[
        bool, typer.Option(help="Also run the agent's parts, and Reflexion.", rich_help_panel=AGENT)
    ] = True,
    inner_models: InnerModels = 5,
    passes: Passes = 3,
    patients: Patients = 1000,
    burden_weight: BurdenWeight = 1.0,
    force: options.Force = False,
) -> None:
    """Cross-validate the policies, and report accuracy against burden. With a decider, agents take part."""
    import prognosa
    from prognosa.api.agent import Practice
    from prognosa.api.policies import compare_policies as compare

    check_output(out, layouts.POLICIES)
    agents = llm is not None or simple_decider
    with prognosa.workers(jobs, cluster):
        comparison = compare(
            prognosa.read_cohort(cohort),
            model,
            budgets=budget or None,
            folds=folds,
            repeats=repeats,
            modalities=options.split_names(modalities),
            settings=options.gather_settings(settings, assignments),
            decider=_decider(llm, llm_model, llm_timeout, llm_requests, llm_max_tokens, simple_decider)
            if agents
            else None,
            practice=Practice(inner_models, passes, patients, burden_weight, seed),
            ablations=ablations,
            threshold=threshold,
            months=months,
            seed=seed,
            device=device,
        )
    page = comparison.report(out)
    typer.echo(f"{comparison.verdict}\nWrote {page}")
