"""varweigh data"""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Literal, get_args

import typer
lazy from rich import console, progress

from varweigh.cli.console import print_message, write_frame
from varweigh.errors import InputError, SourceError, UsageError
lazy from varweigh.network.download import Downloader
lazy from varweigh.reference_data.catalogue import Dataset, load_catalogue
lazy from varweigh.reference_data.installer import Installer
lazy from varweigh.reference_data.listing import format_download_size, list_datasets
lazy from varweigh.reference_data.store import DIRECTORY_VARIABLE, DataStore, get_data_directory
lazy from varweigh.schema.entities import Assembly
lazy from varweigh.schema.identifiers import parse_assembly

app = typer.Typer(rich_markup_mode=None, no_args_is_help=True)


def _validate_mirror(mirror: str | None) -> str | None:
    if mirror is not None and not re.fullmatch(r"https?://[^/@\s?#]+(/[^\s?#]*)?", mirror):
        raise UsageError(
            "--mirror must be an http:// or https:// URL without credentials or query."
        )
    return mirror


Names = Annotated[list[str], typer.Argument(metavar="BUNDLE_OR_NAME...", show_default=False)]
OptionalNames = Annotated[
    list[str] | None, typer.Argument(metavar="[BUNDLE_OR_NAME]...", show_default=False)
]
AssemblyOption = Annotated[
    str | None, typer.Option("--assembly", metavar="NAME", help="GRCh37 or GRCh38.")
]
Directory = Annotated[
    Path | None,
    typer.Option(help="The data directory.  [default: $VARWEIGH_DATA, or the user's]"),
]
Mirror = Annotated[
    str | None,
    typer.Option(
        metavar="URL", callback=_validate_mirror, help="Request URL/HOST/PATH for each address."
    ),
]

_TERMINAL_COLUMNS = ("name", "bundles", "download", "licence", "installed")


@app.callback()
def describe_commands() -> None:
    """Install public reference data, which `rank` then uses with no configuration.

    \b
    varweigh data install exome
    """


@app.command("list")
def list_data(
    names: OptionalNames = None,
    assembly: AssemblyOption = None,
    directory: Directory = None,
    format: Annotated[
        Literal["table", "tsv", "json", "urls"],
        typer.Option(help="urls lists the files that a mirror needs."),
    ] = "table",
) -> None:
    """List the data sets with their sizes, licences and installed releases. Sends nothing."""
    store = _open_store(directory, assembly)
    catalogue = load_catalogue(store.root)
    table = list_datasets(catalogue, catalogue.expand_names(names or catalogue.datasets), store)
    if format == "urls":
        print(*" ".join(table["urls"]).split(), sep="\n")
    elif format == "table":
        write_frame(table.select(_TERMINAL_COLUMNS), format)
        print_message(f"These are for {store.assembly}, in {store.root}.")
    else:
        write_frame(table, format)


@app.command("install")
def install_data(
    names: Names,
    assembly: AssemblyOption = None,
    directory: Directory = None,
    mirror: Mirror = None,
    commercial: Annotated[
        bool, typer.Option("--commercial", help="Skip data whose licence forbids commercial use.")
    ] = False,
) -> None:
    """Download, verify and index the bundle exome, gwas or base, or single data sets.

    The default assembly is GRCh38. Repeat the command to resume after an interruption.
    """
    store = _open_store(directory, assembly)
    catalogue = load_catalogue(store.root)
    datasets = {}
    for name in catalogue.expand_names(names):
        dataset = catalogue.datasets[name]
        if not dataset.select_files(store.assembly):
            message = f"The catalogue has no {store.assembly} address for {name}"
            if name in map(str.lower, names):
                raise UsageError(
                    f'{message}. Configure a source with preset = "{name}" and a path.'
                )
            print_message(f"{message}, so it is skipped.")
        elif commercial and not dataset.commercial:
            print_message(f"{name} is skipped, as its licence is: {dataset.licence}.")
        else:
            datasets[name] = dataset
    with _open_installer(store) as installer:
        for name in [name for name in datasets if installer.find_manifest(name)]:
            print_message(f"{name} is already installed.")
            del datasets[name]
        is_complete = _install_datasets(installer, datasets, dict.fromkeys(datasets, mirror))
    if store.root != get_data_directory():
        print_message(f"For `varweigh rank` to use it, set {DIRECTORY_VARIABLE}={store.root}")
    raise typer.Exit(0 if is_complete else 1)


@app.command("update")
def update_data(
    names: OptionalNames = None,
    assembly: AssemblyOption = None,
    directory: Directory = None,
    mirror: Mirror = None,
) -> None:
    """Reinstall the data sets that have changed, by default on both assemblies.

    Without --mirror, each is requested from the mirror that it was installed from, if any.
    """
    stores = [store for store in _open_stores(directory, assembly) if store.list_names()]
    if not stores:
        raise UsageError("No data set is installed. Run: varweigh data install exome")
    catalogue = load_catalogue(stores[0].root)
    selected_names, is_complete = catalogue.expand_names(names or catalogue.datasets), True
    for store in stores:
        with _open_installer(store) as installer:
            datasets, mirrors = {}, {}
            for name in (name for name in selected_names if name in store.list_names()):
                dataset, manifest = catalogue.datasets[name], store.read_manifest(name)
                assert manifest is not None
                mirrors[name] = mirror or manifest.mirror
                if not dataset.select_files(store.assembly):
                    print_message(f"{name} has no {store.assembly} address any more, and is kept.")
                elif installer.is_outdated(dataset, manifest, mirrors[name]):
                    datasets[name] = dataset
                else:
                    print_message(f"{name} is up to date for {store.assembly}.")
            is_complete &= _install_datasets(installer, datasets, mirrors)
    raise typer.Exit(0 if is_complete else 1)


@app.command("remove")
def remove_data(names: Names, assembly: AssemblyOption = None, directory: Directory = None) -> None:
    """Delete bundles or data sets, by default on both assemblies."""
    stores, removed_count = _open_stores(directory, assembly), 0
    # An installed data set may no longer be in the catalogue.
    installed_names = {name for store in stores for name in store.list_names()} & set(names)
    catalogue = load_catalogue(stores[0].root)
    unlisted_names = installed_names - catalogue.datasets.keys()
    listed_names = {name.lower() for name in names} - unlisted_names
    selected_names = {*unlisted_names, *catalogue.expand_names(listed_names)}
    for store in (store for store in stores if (store.root / store.assembly).is_dir()):
        with store.acquire_lock(print_message):
            shared_names = catalogue.find_shared_names(
                listed_names, store.list_names(), store.assembly
            )
            if shared_names:
                print_message(f"Kept for another bundle: {', '.join(sorted(shared_names))}.")
            for name in filter(store.remove, sorted(selected_names - shared_names)):
                print_message(f"Removed {name} for {store.assembly}.")
                removed_count += 1
    if not removed_count:
        print_message(f"Nothing was removed: {', '.join(names)} is not in {stores[0].root}.")


def _open_store(directory: Path | None, assembly: str | None) -> DataStore:
    root = directory.expanduser().absolute() if directory else get_data_directory()
    return DataStore(root, parse_assembly(assembly or "GRCh38"))


def _open_stores(directory: Path | None, assembly: str | None) -> list[DataStore]:
    return [
        _open_store(directory, name) for name in ([assembly] if assembly else get_args(Assembly))
    ]


@contextmanager
def _open_installer(store: DataStore) -> Iterator[Installer]:
    with (
        store.acquire_lock(print_message),
        Downloader() as downloader,
        _show_download_progress() as report_progress,
    ):
        yield Installer(store, downloader, print_message, report_progress)


def _install_datasets(
    installer: Installer, datasets: Mapping[str, Dataset], mirrors: Mapping[str, str | None]
) -> bool:
    """Install each of `datasets` even if another fails, and return whether all succeeded."""
    if not datasets:
        return True
    store, failed_names = installer.store, []
    files = {name: dataset.select_files(store.assembly) for name, dataset in datasets.items()}
    width = max(map(len, datasets))
    print_message(f"Installing for {store.assembly} in {store.root}:")
    for name, dataset in datasets.items():
        print_message(
            f"  {name:{width}}  {format_download_size(files[name]):>9}  {dataset.licence}"
        )
    print_message(f"Download: {format_download_size(sum(files.values(), ()))}")
    installer.check_free_space(datasets)
    for name, dataset in datasets.items():
        try:
            release = installer.install(name, dataset, mirrors[name]).source.get("release")
            print_message(f"Installed {name}" + (f" ({release})." if release else "."))
        except (SourceError, InputError) as error:
            print_message(f"Error: {name}: {error}")
            failed_names.append(name)
    if failed_names:
        print_message(f"Failed: {', '.join(failed_names)}. Repeat the command to try them again.")
    return not failed_names


@contextmanager
def _show_download_progress() -> Iterator[Callable[[str, int, int | None], None]]:
    """Yield a callback that draws a bar on a terminal, and otherwise logs each file's start."""
    display = progress.Progress(
        "{task.description}",
        *(progress.BarColumn(), progress.DownloadColumn()),
        *(progress.TransferSpeedColumn(), progress.TimeRemainingColumn()),
        console=console.Console(stderr=True),
        transient=True,
    )
    tasks: dict[str, progress.TaskID] = {}

    def report_progress(name: str, received_bytes: int, total_bytes: int | None) -> None:
        if name not in tasks:
            print_message(f"Downloading {name}")
            tasks[name] = display.add_task(name, completed=received_bytes)
        is_active = received_bytes != total_bytes
        display.update(tasks[name], completed=received_bytes, total=total_bytes, visible=is_active)

    with display if sys.stderr.isatty() else nullcontext():
        yield report_progress
