"""vbench image."""

from pathlib import Path
from typing import Annotated

import typer

from vbench.cli import options
from vbench.cli.views import terminal
from vbench.model.errors import InputError
from vbench.model.text_layout import text_table

app = typer.Typer(no_args_is_help=True, help="Build, list and remove cached images.")


@app.command()
def build(
    context: typer.Context,
    name: Annotated[
        str,
        typer.Argument(help="`guest`, `host`, `lab`, `live`, or a scenario whose images to build."),
    ] = "guest",
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where `live` goes. By default, vbench-live."),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Keys, a job and its files, to bake into `live`."),
    ] = None,
    scale: options.Scale = None,
    sets: options.Sets = None,
    allow_paths: options.AllowPaths = None,
    plugins: options.Plugins = None,
) -> None:
    """Build images now, unless they are cached, and print where they are."""
    from vbench.campaign.request import Request
    from vbench.cli.plugins import load_plugins
    from vbench.engine.interrupts import Interrupts
    from vbench.image.builder import DISK
    from vbench.image.bundled import bundled_recipe
    from vbench.image.cache import ImageCache

    if name == "live":
        _build_live(context, out or Path("vbench-live"), data)
        return
    if out or data:
        raise InputError("--out and --data are only for the image `live`", "Leave them out.")
    if recipe := bundled_recipe(name):
        recipes = {name: recipe}
    else:
        request = Request(name, scale, sets or (), allow_paths=allow_paths or ())
        registry = load_plugins(plugins)
        recipes = dict(request.dry_plan(request.load_scenario(registry), terminal.say).images)
    with Interrupts().installed(), ImageCache() as cache:
        for label, recipe in recipes.items():
            path = cache.obtain(label, recipe, terminal.say).path
            print(path / DISK if (path / DISK).exists() else path)


def _build_live(context: typer.Context, out: Path, data: Path | None) -> None:
    from vbench.engine.interrupts import Interrupts
    from vbench.image import live
    from vbench.image.bundled import TOOLS, server_recipe
    from vbench.image.cache import ImageCache
    from vbench.live.job_file import read_job
    from vbench.live.keys import read_authorized_keys

    live.check_request(out, data)
    if data:
        read_job(data, context.find_root())
        read_authorized_keys(data)
    with Interrupts().installed(), ImageCache() as cache:
        image = cache.obtain("live", server_recipe("live"), terminal.say)
        tools = cache.obtain("tools", TOOLS, terminal.say)
        live.write_live_files(image.path, tools.path, out, data)
    print(out / live.ISO)


@app.command("allow-namespaces")
def allow_namespaces() -> None:
    """Where AppArmor restricts user namespaces, as on Ubuntu, exempt this vbench. It uses sudo."""
    from vbench.image import user_namespaces

    user_namespaces.allow(terminal.say)


@app.command("list")
def list_images() -> None:
    """List the cached images."""
    from vbench.image.cache import ImageCache, held_images
    from vbench.model.units import format_size

    rows = [["key", "name", "size", "last used", "directory"]]
    for image in (*held_images(), *ImageCache().images()):
        used = f"{image.last_used.astimezone():%Y-%m-%d %H:%M}"
        name = f"{image.name} (damaged: {image.damage})" if image.damage else image.name
        rows.append([image.key, name, format_size(image.size()), used, str(image.path)])
    print(text_table(rows, right=(2,)))


@app.command()
def prune(
    everything: Annotated[
        bool, typer.Option("--all", help="Remove every image, and the downloaded packages.")
    ] = False,
) -> None:
    """Remove images, except the last used of each name and any that a run is using."""
    from vbench.image.cache import ImageCache

    cache = ImageCache()
    images = sorted(cache.images(), key=lambda image: image.last_used)
    latest = {image.name: image for image in images if not image.damage}
    for image in images:
        if everything or latest.get(image.name) is not image:
            outcome = "Removed" if cache.remove(image) else "Kept, as it is in use:"
            terminal.say(f"{outcome} {image.name} {image.key}")
    if everything:
        cache.remove_downloads(terminal.say)
