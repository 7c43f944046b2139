"""vbench image."""

from typing import Annotated

import typer

from vbench.cli import options
from vbench.cli.views import terminal
from vbench.model.text_layout import text_table

app = typer.Typer(no_args_is_help=True, help="Build, list and remove cached images.")


@app.command()
def build(
    name: Annotated[
        str, typer.Argument(help="`guest`, `host`, `lab`, or a scenario whose images to build.")
    ] = "guest",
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
    from vbench.image.cache import ImageCache
    from vbench.image.recipe import bundled_recipes

    if name in bundled_recipes():
        recipes = {name: bundled_recipes()[name]}
    else:
        request = Request(name, scale, sets or (), allow_paths=allow_paths or ())
        registry = load_plugins(plugins)
        recipes = dict(request.dry_plan(request.load_scenario(registry), terminal.say).images)
    with Interrupts().installed(), ImageCache() as cache:
        for label, recipe in recipes.items():
            path = cache.obtain(label, recipe, terminal.say).path
            print(path / DISK if (path / DISK).exists() else path)


@app.command("allow-namespaces")
def allow_namespaces() -> None:
    """Where AppArmor restricts user namespaces, as on Ubuntu, exempt this vbench. It uses sudo."""
    from vbench.image import user_namespaces

    user_namespaces.allow(terminal.say)


@app.command("list")
def list_images() -> None:
    """List the cached images."""
    from vbench.image.cache import ImageCache
    from vbench.model.units import format_size

    rows = [["key", "name", "size", "last used", "directory"]]
    for image in ImageCache().images():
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
