"""vbench image."""

from typing import Annotated

import typer

from vbench.cli import options, terminal

app = typer.Typer(no_args_is_help=True, help="Build, list and remove cached images.")


@app.command()
def build(
    name: Annotated[
        str, typer.Argument(help="A bundled image, or a scenario whose images to build.")
    ] = "guest",
    scale: options.Scale = None,
    sets: options.Sets = None,
    allow_paths: options.AllowPaths = None,
    plugins: options.Plugins = None,
) -> None:
    """Build images now, unless they are cached, and print their directories."""
    from vbench.cli.request import Request, load_plugins
    from vbench.engine.interrupts import Interrupts
    from vbench.image.cache import ImageCache
    from vbench.image.recipe import Recipe, bundled_images
    from vbench.plan.planner import host_roles, make_plan
    from vbench.testbed.testbed import Testbed

    if name in bundled_images():
        recipes = {name: Recipe(name)}
    else:
        request = Request(name, scale, sets or (), allow_paths=allow_paths or ())
        scenario, site = request.load_scenario(), request.load_site()
        with Testbed(site, host_roles(scenario), terminal.say) as testbed:
            recipes = dict(make_plan(scenario, site, testbed.facts, load_plugins(plugins)).images)
    with Interrupts().installed(), ImageCache() as cache:
        for label, recipe in recipes.items():
            print(cache.obtain(label, recipe, terminal.say).path)


@app.command("list")
def list_images() -> None:
    """List the cached images."""
    from vbench.image.cache import ImageCache
    from vbench.model.units import format_size

    rows = [["key", "name", "size", "last used", "directory"]]
    for image in ImageCache().images():
        used = f"{image.last_used.astimezone():%Y-%m-%d %H:%M}"
        rows.append([image.key, image.name, format_size(image.size()), used, str(image.path)])
    print(terminal.table(rows, right=(2,)))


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
    latest = {image.name: image for image in images}
    for image in images:
        if everything or latest[image.name] is not image:
            outcome = "Removed" if cache.remove(image) else "Kept, as it is in use:"
            terminal.say(f"{outcome} {image.name} {image.key}")
    if everything:
        cache.remove_downloads(terminal.say)
