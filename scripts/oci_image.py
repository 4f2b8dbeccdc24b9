"""Pack a static berth binary as an OCI image archive. The same input gives the same bytes."""

import argparse
import gzip
import hashlib
import io
import json
import tarfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

MEDIA = "application/vnd.oci.image"
# OCI architectures, by the value of the ELF header's machine field.
ARCHITECTURES = {62: "amd64", 183: "arm64", 21: "ppc64le"}
# The user is numeric, so that the kubelet can verify runAsNonRoot.
USER = "65532:65532"


def archive(files: Mapping[str, bytes], links: Mapping[str, str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for folder in sorted({str(parent) for name in files for parent in PurePosixPath(name).parents} - {"."}):
            entry = tarfile.TarInfo(folder)
            entry.type, entry.mode = tarfile.DIRTYPE, 0o755
            tar.addfile(entry)
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755 if content.startswith(b"\x7fELF") else 0o644
            tar.addfile(entry, io.BytesIO(content))
        for name, target in links.items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname, entry.mode = tarfile.SYMTYPE, target, 0o777
            tar.addfile(entry)
    return buffer.getvalue()


def encode(value: object) -> bytes:
    return json.dumps(value, sort_keys=True).encode()


def digest(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def path_of(content: bytes) -> str:
    return "blobs/" + digest(content).replace(":", "/")


def descriptor(media: str, content: bytes) -> dict[str, object]:
    return {"mediaType": f"{MEDIA}.{media}", "digest": digest(content), "size": len(content)}


def qualified(name: str) -> str:
    """The fully qualified name that a kubelet asks for. containerd does not expand an imported image's name."""
    host, slash, _ = name.partition("/")
    if slash and ("." in host or ":" in host or host == "localhost"):
        return name
    return f"docker.io/{name}" if slash else f"docker.io/library/{name}"


def architecture_of(binary: bytes) -> str:
    return ARCHITECTURES[int.from_bytes(binary[18:20], "little")]


def image(binary: bytes, license_text: bytes, name: str, version: str) -> bytes:
    about = {"title": "Berth", "version": version, "licenses": "Apache-2.0"}
    process = {
        "Entrypoint": ["/berth"],
        "Env": ["PATH=/"],
        "User": USER,
        "Labels": {f"org.opencontainers.image.{key}": text for key, text in about.items()},
    }
    architecture = architecture_of(binary)
    # Kueue's Deployments run /manager.
    return pack({"berth": binary, "LICENSE": license_text}, {"manager": "berth"}, process, architecture, name)


def pack(
    content: Mapping[str, bytes], links: Mapping[str, str], process: Mapping[str, object], architecture: str, name: str
) -> bytes:
    """An image of one layer."""
    files = archive(content, links)
    layer = gzip.compress(files, mtime=0)
    platform = {"os": "linux", "architecture": architecture}
    config = encode({**platform, "config": process, "rootfs": {"type": "layers", "diff_ids": [digest(files)]}})
    manifest = encode(
        {
            "schemaVersion": 2,
            "mediaType": f"{MEDIA}.manifest.v1+json",
            "config": descriptor("config.v1+json", config),
            "layers": [descriptor("layer.v1.tar+gzip", layer)],
        }
    )
    names = {"org.opencontainers.image.ref.name": name, "io.containerd.image.name": qualified(name)}
    entry = {**descriptor("manifest.v1+json", manifest), "platform": platform, "annotations": names}
    contents = {
        "oci-layout": encode({"imageLayoutVersion": "1.0.0"}),
        "index.json": encode({"schemaVersion": 2, "mediaType": f"{MEDIA}.index.v1+json", "manifests": [entry]}),
        # Read by `docker load` in place of the index.
        "manifest.json": encode([{"Config": path_of(config), "RepoTags": [name], "Layers": [path_of(layer)]}]),
    }
    return archive(contents | {path_of(blob): blob for blob in (manifest, config, layer)}, {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--binary", "--license", "--output"):
        parser.add_argument(flag, type=Path, required=True)
    for flag in ("--name", "--version"):
        parser.add_argument(flag, required=True)
    given = parser.parse_args()
    given.output.write_bytes(image(given.binary.read_bytes(), given.license.read_bytes(), given.name, given.version))


if __name__ == "__main__":
    main()
