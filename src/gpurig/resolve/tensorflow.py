"""What only a build of TensorFlow needs resolved: its row of tested versions, its features and its Bazel."""

from gpurig.catalog.rows import CondaPackage, TestedBuild
from gpurig.catalog.tables import Catalog
from gpurig.resolve.rules import Conflict
from gpurig.resolve.wheel_rules import Context
from gpurig.stack import builds, model
from gpurig.versions import numbers

# The first release that can be built with each feature, and the first that no longer can.
_FEATURES = {
    "mkl": ("1.2", "2.22"),
    "jemalloc": ("1.0", "1.12"),
    "hdfs": ("1.0", "2.7"),
    "s3": ("1.4", "2.7"),
}
# 1.12 lost configure's questions about these, and 1.13 gained the options that exclude them.
_ALWAYS_ON_IN_1_12 = ("gcp", "hdfs", "s3")


def tested_build(wanted: builds.TensorFlow, context: Context) -> TestedBuild:
    site, version = context.site, numbers(wanted.version)
    asked = f"env.{context.name} builds TensorFlow {wanted.version}"
    series = [row for row in site.catalog.rows(TestedBuild) if numbers(row.version)[:2] == version[:2]]
    if not series:
        raise Conflict(asked, f"the catalog does not know how. {site.catalog.how_to_add(TestedBuild)}")
    for feature in (feature for feature, on in wanted.features.items() if on and feature in _FEATURES):
        first, gone = _FEATURES[feature]
        if version < numbers(first):
            raise Conflict(f"{asked} with {feature}", f"that feature came with {first}")
        if gone and version >= numbers(gone):
            raise Conflict(f"{asked} with {feature}", f"that feature is gone from {gone} on")
    for feature, is_enabled in wanted.features.items():
        if version[:2] == (1, 12) and feature in _ALWAYS_ON_IN_1_12 and not is_enabled:
            raise Conflict(f"{asked} without {feature}", "1.12 has no option that excludes that feature")
    return min(reversed(series), key=lambda row: (row.os == "macos") != site.is_mac)


def bazel_of(version: str, stack: model.Stack, platform: str, catalog: Catalog) -> model.Bazel:
    """That release, from where the stack's own Bazel comes if it can be had there."""
    own = stack.bazel
    if own and own.version == version:
        return own
    on_conda = any(
        (row.package, row.version) == ("bazel", version) and platform in row.platforms
        for row in catalog.rows(CondaPackage)
    )
    if own and own.source == "conda-forge" and on_conda:
        return model.Bazel(version=version, source="conda-forge")
    return model.Bazel(version=version)
