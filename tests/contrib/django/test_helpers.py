def test_the_helpers_work_under_pytest_django(any_site):
    del any_site.project.env["EVENTSTORE_URL"]
    # A file, since Django never closes a database that is in memory.
    database = any_site.settings["DATABASES"]["default"]
    any_site.set(DATABASES={"default": database | {"TEST": {"NAME": f"{database['NAME']}_of_pytest"}}})
    assert "12 passed" in any_site.pytest("helper_checks.py").stdout
