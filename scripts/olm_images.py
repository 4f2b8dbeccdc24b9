"""Pack the bundle and the catalog from which the Operator Lifecycle Manager installs Berth."""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

from oci_image import architecture_of, encode, pack

PACKAGE = "berth"
CHANNEL = "stable"
BUNDLE_LABELS = {
    f"operators.operatorframework.io.bundle.{key}": value
    for key, value in {
        "mediatype.v1": "registry+v1",
        "manifests.v1": "manifests/",
        "metadata.v1": "metadata/",
        "package.v1": PACKAGE,
        "channels.v1": CHANNEL,
        "channel.default.v1": CHANNEL,
    }.items()
}
CATALOG_FOLDER = "/configs"
Object = dict[str, Any]


def pinned(archive: Path, name: str) -> str:
    """A reference to the image by its digest. OpenShift redirects only such references to a mirror."""
    index = json.loads(subprocess.check_output(["tar", "-xOf", archive, "index.json"]))
    return f"{name.rpartition(':')[0]}@{index['manifests'][0]['digest']}"


def catalog(version: Object, definition: Object, bundle_image: str) -> list[Object]:
    """A file-based catalog with a single bundle, which replaces every earlier version."""
    name, annotations, spec = version["metadata"]["name"], version["metadata"]["annotations"], version["spec"]
    owned = spec["customresourcedefinitions"]["owned"][0]
    api = {"group": definition["spec"]["group"], "kind": owned["kind"], "version": owned["version"]}
    shown = {key: spec[key] for key in ("displayName", "description", "installModes", "minKubeVersion", "provider")}
    properties = {
        "olm.package": {"packageName": PACKAGE, "version": spec["version"]},
        "olm.gvk": api,
        "olm.csv.metadata": {**shown, "annotations": annotations, "crdDescriptions": spec["customresourcedefinitions"]},
    }
    entry = {"name": name, "skipRange": annotations["olm.skipRange"]}
    return [
        {"schema": "olm.package", "name": PACKAGE, "defaultChannel": CHANNEL},
        {"schema": "olm.channel", "package": PACKAGE, "name": CHANNEL, "entries": [entry]},
        {
            "schema": "olm.bundle",
            "package": PACKAGE,
            "name": name,
            "image": bundle_image,
            "properties": [{"type": key, "value": value} for key, value in properties.items()],
            "relatedImages": [{"name": "bundle", "image": bundle_image}, *spec["relatedImages"]],
        },
    ]


def subscription(catalog_image: str) -> Object:
    """The catalog image has no server, so OLM is told to copy its files out and serve them itself."""
    api, source = "operators.coreos.com/v1alpha1", {"name": PACKAGE, "namespace": "openshift-marketplace"}
    pod = {"securityContextConfig": "restricted", "extractContent": {"catalogDir": CATALOG_FOLDER}}
    origin = {"source": source["name"], "sourceNamespace": source["namespace"]}
    items = [
        {
            "apiVersion": api,
            "kind": "CatalogSource",
            "metadata": source,
            "spec": {"displayName": "Berth", "sourceType": "grpc", "image": catalog_image, "grpcPodConfig": pod},
        },
        {
            "apiVersion": api,
            "kind": "Subscription",
            "metadata": {"name": PACKAGE, "namespace": "openshift-operators"},
            "spec": {"name": PACKAGE, "channel": CHANNEL, **origin},
        },
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--binary", "--archive", "--output"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--name", required=True, help="of the image in --archive, with its tag")
    given = parser.parse_args()
    repository, _, tag = given.name.rpartition(":")
    architecture = architecture_of(given.binary.read_bytes())

    def save(role: str, files: dict[str, bytes], labels: dict[str, str]) -> str:
        name, path = f"{repository}-{role}:{tag}", given.archive.name.replace("berth-", f"berth-{role}-", 1)
        (given.output / path).write_bytes(pack(files, {}, {"Labels": labels}, architecture, name))
        return pinned(given.output / path, name)

    command = [given.binary, "olm", "bundle", "--image", pinned(given.archive, given.name)]
    version, definition = json.loads(subprocess.check_output(command))
    bundle = {
        "manifests/berth.clusterserviceversion.yaml": encode(version),
        "manifests/kueues.crd.yaml": encode(definition),
        "metadata/annotations.yaml": encode({"annotations": BUNDLE_LABELS}),
    }
    entries = catalog(version, definition, save("bundle", bundle, BUNDLE_LABELS))
    text = b"".join(encode(entry) + b"\n" for entry in entries)
    (given.output / "olm-catalog.json").write_bytes(text)
    files = {f"{CATALOG_FOLDER[1:]}/{PACKAGE}/catalog.json": text}
    catalog_image = save("catalog", files, {"operators.operatorframework.io.index.configs.v1": CATALOG_FOLDER})
    (given.output / "olm-subscription.json").write_text(json.dumps(subscription(catalog_image), indent=2) + "\n")


if __name__ == "__main__":
    main()
