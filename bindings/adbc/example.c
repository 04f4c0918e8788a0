/* Loads the driver without a driver manager, writes two rows and reads them back.
 *
 *     cc -I FOLDER_WITH_ADBC_HEADERS example.c -o example
 *     ./example target/release/libsiltdb_adbc.so app.db
 */

#include <arrow-adbc/adbc.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static struct AdbcDriver driver;
static struct AdbcError error;

static void check(AdbcStatusCode status) {
    if (status != ADBC_STATUS_OK) {
        fprintf(stderr, "error: %s\n", error.message);
        exit(1);
    }
}

/* Runs one statement. Its rows go to `rows`, unless that is null. */
static void run(struct AdbcStatement *statement, const char *sql, struct ArrowArrayStream *rows) {
    check(driver.StatementSetSqlQuery(statement, sql, &error));
    check(driver.StatementExecuteQuery(statement, rows, NULL, &error));
}

/* Prints batches whose columns are an INTEGER and a TEXT, with no nulls. */
static void print(struct ArrowArrayStream *rows) {
    for (;;) {
        struct ArrowArray batch;
        if (rows->get_next(rows, &batch) != 0) {
            fprintf(stderr, "error: %s\n", rows->get_last_error(rows));
            exit(1);
        }
        if (batch.release == NULL) return;
        const struct ArrowArray *id = batch.children[0], *name = batch.children[1];
        const int32_t *ids = (const int32_t *)id->buffers[1] + id->offset;
        const int32_t *starts = (const int32_t *)name->buffers[1] + name->offset;
        const char *text = name->buffers[2];
        for (int64_t i = 0; i < batch.length; i++) {
            printf("%d %.*s\n", ids[i], starts[i + 1] - starts[i], text + starts[i]);
        }
        batch.release(&batch);
    }
}

int main(int argc, char **argv) {
    void *library = argc == 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (library == NULL) {
        fprintf(stderr, "%s\n", argc == 3 ? dlerror() : "usage: example DRIVER DATABASE");
        return 2;
    }
    AdbcDriverInitFunc init = (AdbcDriverInitFunc)dlsym(library, "AdbcDriverInit");
    check(init(ADBC_VERSION_1_1_0, &driver, &error));

    struct AdbcDatabase database = {0};
    check(driver.DatabaseNew(&database, &error));
    check(driver.DatabaseSetOption(&database, "uri", argv[2], &error));
    check(driver.DatabaseInit(&database, &error));

    struct AdbcConnection connection = {0};
    check(driver.ConnectionNew(&connection, &error));
    check(driver.ConnectionInit(&connection, &database, &error));

    struct AdbcStatement statement = {0};
    struct ArrowArrayStream rows;
    check(driver.StatementNew(&connection, &statement, &error));
    run(&statement, "CREATE OR REPLACE TABLE person (id INTEGER PRIMARY KEY, name TEXT)", NULL);
    run(&statement, "INSERT INTO person VALUES (1, 'Ada'), (2, 'Grace')", NULL);
    run(&statement, "SELECT * FROM person ORDER BY id", &rows);
    print(&rows);
    rows.release(&rows);

    check(driver.StatementRelease(&statement, &error));
    check(driver.ConnectionRelease(&connection, &error));
    check(driver.DatabaseRelease(&database, &error));
    return 0;
}
