"""Corpora that are archives: a file, a download, or a release on the package index."""

import io
import logging
import random
import shutil
import tarfile
import zipfile
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from tests.doubles.loopback import serving_http
from tests.sources.trees import read_tree, write_tree
from trufflebench.sources.corpora import CorpusConfig, obtain_corpus
from trufflebench.sources.downloads import sha256_of, without_credentials
from trufflebench.support.errors import InputError

FILES = {"src/a b.rs": b"a\r\n", "README": b"\xff"}


@pytest.fixture
def obtain(server, cache, caplog):
    caplog.set_level(logging.INFO, "trufflebench")
    yield lambda **entry: obtain_corpus(CorpusConfig(**entry), server.folder / "b.toml", None).root
    assert not [it for it in caplog.get_records("call") if "secret" in it.getMessage()]


@pytest.fixture
def pack(tmp_path, server):
    def pack(kind="gztar", top="tiny-1.0"):
        write_tree(tmp_path / "tree" / top, FILES)
        return Path(shutil.make_archive(server.folder / "tiny-1.0", kind, tmp_path / "tree"))

    return pack


@pytest.mark.parametrize("top", ["tiny-1.0", "."])
@pytest.mark.parametrize("kind", ["gztar", "xztar", "zip"])
def test_an_archive_from_a_path(obtain, pack, kind, top):
    archive = pack(kind, top)
    assert read_tree(obtain(archive=archive.name, sha256=sha256_of(archive))) == FILES


@pytest.mark.parametrize("kind", ["gztar", "zip"])
def test_an_archive_is_downloaded_once(obtain, pack, server, kind):
    archive = pack(kind)
    for _ in range(2):
        root = obtain(archive=f"{server.secret_url}/{archive.name}", sha256=sha256_of(archive))
        assert read_tree(root) == FILES
    assert server.requests == [f"/{archive.name}"]


@pytest.mark.parametrize("remote", [False, True])
def test_a_wrong_hash_is_refused_and_nothing_is_kept(obtain, pack, server, cache, remote):
    archive = pack()
    with pytest.raises(InputError) as raised:
        obtain(archive=f"{server.secret_url if remote else '.'}/{archive.name}", sha256="0" * 64)
    assert str(raised.value) == (
        f"{server.url if remote else server.folder}/{archive.name} has SHA-256 "
        f"{sha256_of(archive)}, not the pinned {'0' * 64}. "
        "Correct the source, or the hash if you trust this file."
    )
    assert not any(read_tree(cache).values())  # its locks and records are empty


def test_a_failed_download_shows_no_credentials(obtain, server):
    with pytest.raises(InputError) as raised:
        obtain(archive=f"{server.secret_url}/gone.zip?token=secret", sha256="0" * 64)
    assert str(raised.value) == (
        f"cannot download {server.url}/gone.zip (HTTP 404). Check the address and the network."
    )


def test_a_package_comes_from_the_users_index(obtain, pack, server):
    archive = pack()
    link = f'<a href="../../{archive.name}">{archive.name}</a>'
    write_tree(server.folder, {"simple/tiny/index.html": link.encode()})
    with pytest.raises(InputError, match=r"has no sdist of tiny 2\.0"):
        obtain(package="tiny==2.0", sha256="0" * 64)
    with pytest.raises(InputError, match=f"cannot list gone at {server.url}/simple/ "):
        obtain(package="gone==1.0", sha256="0" * 64)
    assert read_tree(obtain(package="Tiny==1.0", sha256=sha256_of(archive))) == FILES


@pytest.mark.parametrize("kept_bytes", [1, 100])
def test_a_truncated_archive_is_refused(obtain, pack, kept_bytes):
    archive = pack()
    archive.write_bytes(archive.read_bytes()[:kept_bytes])
    with pytest.raises(InputError, match="cannot be unpacked"):
        obtain(archive=archive.name, sha256=sha256_of(archive))


def test_a_damaged_bzip2_block_is_not_blamed_on_the_disk(obtain, server, tmp_path):
    archive, content = server.folder / "a.tar.bz2", tmp_path / "content"
    content.write_bytes(random.Random(1).randbytes(250_000))
    with tarfile.open(archive, "w:bz2", compresslevel=1) as tar:
        tar.add(content, "a")
    archive.write_bytes(archive.read_bytes()[:-3000] + bytes(2000) + archive.read_bytes()[-1000:])
    with pytest.raises(InputError, match="the archive cannot be unpacked"):
        obtain(archive=archive.name, sha256=sha256_of(archive))


def write_tar(path, members):
    """Each member is a link to its value or, for an empty value, a file."""
    with tarfile.open(path, "w") as tar:
        for name, target in members.items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE if target else tarfile.REGTYPE, target
            tar.addfile(member, io.BytesIO())
    return {"archive": str(path), "sha256": sha256_of(path)}


def test_links_that_leave_an_archive_are_dropped(obtain, tmp_path):
    members = {"a": "", "absolute": str(tmp_path), "upward": "../.."}
    root = obtain(**write_tar(tmp_path / "a.tar", members))
    assert [path.name for path in root.iterdir()] == ["a"]


def test_a_member_cannot_be_written_outside(obtain, tmp_path, cache):
    with pytest.raises(InputError, match="cannot be unpacked"):
        obtain(**write_tar(tmp_path / "a.tar", {"../outside": ""}))
    assert [
        name for name in read_tree(cache) if not name.startswith((".trufflebench/", "locks/"))
    ] == []


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://token@host/a?key=secret", "https://host/a"),
        ("https://me:p@ss@host:8/a", "https://host:8/a"),
        ("https://me:pa/s?s@host/a", "https://host/a"),
        ("https://me:p@s/s@host/a", "https://host/a"),
        ("https://host:8/@scope/a", "https://host:8/@scope/a"),
        ("http://[::1]:8/a@1", "http://[::1]:8/a@1"),
        ("git@host:a/b", "git@host:a/b"),
    ],
)
def test_credentials_are_cut_from_a_url(url, shown):
    assert without_credentials(url) == shown


def test_a_zips_links_and_finder_folder_are_left_out(obtain, server):
    archive = server.folder / "mac.zip"
    link = zipfile.ZipInfo("tiny/link.rs")
    link.external_attr = 0o120777 << 16
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("tiny/a.rs", "a")
        zipped.writestr("__MACOSX/tiny/._a.rs", "resource fork")
        zipped.writestr(link, "a.rs")
    assert read_tree(obtain(archive=archive.name, sha256=sha256_of(archive))) == {"a.rs": b"a"}


def test_an_encrypted_zip_is_refused(obtain, server):
    archive = server.folder / "locked.zip"
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("a.rs", "a")
        zipped.getinfo("a.rs").flag_bits |= 1
    with pytest.raises(InputError, match=r"cannot be unpacked .*encrypted"):
        obtain(archive=archive.name, sha256=sha256_of(archive))


def test_what_macos_adds_to_a_tar_does_not_hide_its_root(obtain, pack, tmp_path, cache):
    write_tree(tmp_path / "tree", {"._tiny-1.0": b"", ".DS_Store": b"", "tiny-1.0/._README": b""})
    sha256 = sha256_of(archive := pack())
    wrongly_unpacked = write_tree(cache / "archives" / sha256, {"._tiny-1.0": b""})
    assert read_tree(obtain(archive=archive.name, sha256=sha256)) == FILES
    assert not wrongly_unpacked.exists()


@pytest.mark.parametrize(
    ("system", "names"),
    [
        (0, [b"app\\", b"app\\src\\caf\x82.rs"]),
        (11, [b"app/", b"app/src/caf\x82.rs"]),
        (0, [b"app/", b"app/src/caf\xc3\xa9.rs"]),
        (3, [b"app/", b"app/src/caf\xc3\xa9.rs"]),
    ],
    ids=["PowerShell", "NTFS", "unmarked UTF-8", "macOS"],
)
def test_a_zips_names_are_read_as_its_system_wrote_them(obtain, server, system, names):
    archive, marks = server.folder / "a.zip", [b"%d" % len(it) * len(it) for it in names]
    marks = [mark[: len(name)] for mark, name in zip(marks, names, strict=True)]
    with zipfile.ZipFile(archive, "w") as zipped:
        for mark in marks:
            member = zipfile.ZipInfo(mark.decode())
            member.create_system = system
            zipped.writestr(member, b"x")
    # Python would mark a name as UTF-8, which these tools do not.
    for mark, name in zip(marks, names, strict=True):
        archive.write_bytes(archive.read_bytes().replace(mark, name))
    root = obtain(archive="a.zip", sha256=sha256_of(archive))
    assert read_tree(root) == {"src/café.rs": b"x"}


@pytest.mark.parametrize(
    ("headers", "cut", "message"),
    [
        ({"Content-Encoding": "gzip"}, 0, None),
        ({"Content-Type": "text/html"}, 0, None),
        ({}, 10, "the connection broke before the file's end"),
    ],
)
def test_a_download_is_the_bytes_that_were_sent(obtain, pack, headers, cut, message):
    content = (archive := pack()).read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            for name, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content[: len(content) - cut])

    with serving_http(Handler) as served:
        url = f"http://127.0.0.1:{served.server_port}/a.tar.gz"
        if message:
            with pytest.raises(InputError, match=message):
                obtain(archive=url, sha256=sha256_of(archive))
        else:
            assert read_tree(obtain(archive=url, sha256=sha256_of(archive))) == FILES


def test_a_proxys_own_page_is_not_blamed_on_the_hash(obtain, server):
    (server.folder / "sign-in.html").write_text("<p>Sign in")
    with pytest.raises(InputError, match="gave a web page, and not the file"):
        obtain(archive=f"{server.url}/sign-in.html", sha256="0" * 64)


def test_a_proxy_that_wants_a_login_for_https_is_said_to(obtain, monkeypatch):
    class Proxy(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            self.send_error(407)

    with serving_http(Proxy) as proxy:
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.server_port}")
        with pytest.raises(InputError, match="the proxy wants a login"):
            obtain(archive="https://example.invalid/a.tgz", sha256="0" * 64)
