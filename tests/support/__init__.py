"""Python shared by the test suites."""
