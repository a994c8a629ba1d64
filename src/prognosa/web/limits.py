"""The largest requests that are answered. docs/reference/http-api.md lists them."""

JSON_BYTES = 64 * 2**20
UPLOAD_BYTES = 4 * 2**30
UPLOAD_FILES = 2000
PATIENTS = 10_000
EXPLAINED_PATIENTS = 100
CELLS = 20_000_000
BATCH_CELLS = 200_000_000
SHOWN_PATIENTS = 1000
MONTHS = 100
REPORT_CHARACTERS = 1_000_000
# A larger JSON body waits with the files, so that it does not hold up single patients.
QUICK_BYTES = 2**20
