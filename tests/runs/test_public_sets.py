import json

from tests.project import HITS, manifest_data

ISSUE = "--the door will not open\n\nin: Traceback\n" + "  File x, line {1}\n" * 1300
CREDIT = "Tasks from Doors, by the Porters. Licence: MIT. Labelled by: a model."


def test_a_sets_credit_is_in_every_report_and_its_long_queries_flood_none(project):
    data = manifest_data()
    data["sets"] = [
        {"name": "Doors", "licence": "MIT", "credit": "the Porters", "labelled_by": "a model"}
    ]
    data["tasks"][0] |= {"task_set": "Doors", "query": ISSUE, "query_is_prose": True}
    project.write_manifest(data)
    project.add_double("a", hits={ISSUE.replace("in:", "in ").strip(): HITS["open a door"]})
    project.add_double("b", hits={})
    run = project.run("--exclude-task", "drink")
    assert [it["reciprocal_rank"] for it in run.rows().values()] == [1, 0]
    assert json.loads((run.directory / "run.json").read_text())["command"].count("drink") == 1
    table, markdown = (
        project.command("compare", run.directory, "--format", it).stdout
        for it in ("table", "markdown")
    )
    page = (run.directory / "report.html").read_text()
    assert all(CREDIT in it for it in (run.stdout, table, markdown, page))
    assert all("characters" in it and it.count("File x") < 15 for it in (table, markdown))


def test_an_image_that_a_query_names_is_a_hit_and_no_failed_task(project):
    project.file("alpha/door.png").write_bytes(b"\x89PNG\0")
    project.add('[builds.a]\nbaseline = "bm25"\n[arms.a]\nbuild = "a"')
    run = project.run("--task", "door")
    row = run.rows()["door"]
    assert "alpha/door.png" in row["ranking"]
    assert (row["status"], row["hits_without_text"], run.arm()["warnings"]) == ("ok", 1, [])
