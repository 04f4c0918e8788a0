//! Reading pipes and oddly named files, and what a killed process leaves behind.

use std::io::{self, Write};
use std::os::fd::AsRawFd;

use crate::library::{Sql, database};
use crate::program::Desk;

/// More than a pipe holds, so that writing them ends only after the reader has begun.
const ROWS: i64 = 40_000;

fn csv_rows() -> String {
    (1..=ROWS).fold("id,source\n".to_owned(), |rows, id| rows + &format!("{id},pipe\n"))
}

#[test]
fn a_statement_that_runs_again_gets_the_same_rows_from_a_pipe() {
    for statement in ["COPY t FROM 'PIPE'", "INSERT INTO t SELECT * FROM 'PIPE'"] {
        let database = database("CREATE TABLE t (id BIGINT PRIMARY KEY, source TEXT)");
        let (loader, rival) = (database.connect(), database.connect());
        let (reader, mut writer) = io::pipe().unwrap();
        let statement = statement.replace("PIPE", &format!("/dev/fd/{}", reader.as_raw_fd()));
        std::thread::scope(|scope| {
            scope.spawn(move || {
                writer.write_all(csv_rows().as_bytes()).unwrap();
                // The load has its snapshot by now, and will conflict with this.
                rival.run(
                    "INSERT INTO t VALUES (7, 'rival'); ALTER TABLE t ALTER source SET NOT NULL",
                );
            });
            loader.run(&statement);
        });
        assert_eq!(loader.number("SELECT count(*) FROM t WHERE source = 'pipe'"), ROWS);
    }
}

#[test]
fn a_pipe_is_read_once_for_each_statement() {
    let twice = "SELECT count(*) FROM '/dev/stdin' a JOIN '/dev/fd/0' b USING (n)";
    let again = "CREATE TABLE t (n INTEGER); COPY t FROM '/dev/stdin'; SELECT count(*) FROM t";
    let arguments = ["--format=csv", "-c", ".headers off", "-c", twice, "-c", again];
    let ran = Desk::new().run(&arguments, "n\n1\n2\n");
    assert_eq!((&*ran.out, &*ran.err), ("2\n0\n", ""));
}

#[test]
fn a_file_or_a_folder_that_exists_is_no_pattern() {
    let desk = Desk::new();
    for (number, name) in (1..).zip(["q[3].csv", "q3.csv", "run[7]/a.csv", "run7/a.csv"]) {
        desk.write(name, format!("n\n{number}\n"));
    }
    let script =
        "SELECT n FROM 'q[3].csv'; SELECT n FROM 'run[7]/*.csv'; SELECT n FROM 'run[78]/*'";
    assert_eq!(desk.csv(":memory:", script), "1\n3\n4\n");
}

#[test]
fn the_shells_streams_have_the_text_format_unless_options_name_another() {
    let script = "COPY (SELECT 1, NULL) TO stdout; COPY (SELECT 2, NULL) TO stdout WITH (DELIMITER '|');
        COPY (SELECT 3, NULL) TO stdout WITH NULL AS 'csv'; COPY (SELECT 4 AS n) TO stdout CSV HEADER";
    assert_eq!(Desk::new().csv(":memory:", script), "1\t\\N\n2|\\N\n3\tcsv\nn\n4\n");
}

#[cfg(target_os = "linux")]
mod linux {
    use std::process::{Command, Stdio};
    use std::time::{Duration, Instant};

    use super::*;
    use crate::program::run;

    /// Kills the shell once it has written to a file in its folder, which is also its temporary
    /// one. Nothing may be left there.
    #[track_caller]
    fn assert_a_kill_leaves_nothing(sql: &str, input: &str) {
        let desk = Desk::new();
        let folder = desk.path("").canonicalize().unwrap();
        let mut command = desk.command(&["--set", "memory_limit=64MB", "-c", sql]);
        command.env("TMPDIR", &folder).stdin(Stdio::piped()).stdout(Stdio::null());
        let mut shell = command.spawn().unwrap();
        shell.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
        let descriptors = format!("/proc/{}/fd", shell.id());
        let has_written = || {
            let mut open = std::fs::read_dir(&descriptors).into_iter().flatten().flatten();
            open.any(|entry| {
                entry.path().read_link().is_ok_and(|file| file.starts_with(&folder))
                    && entry.path().metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
            })
        };
        let (deadline, mut is_seen) = (Instant::now() + Duration::from_secs(120), false);
        while !is_seen && Instant::now() < deadline && shell.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(1));
            is_seen = has_written();
        }
        shell.kill().unwrap();
        shell.wait().unwrap();
        assert!(is_seen, "{sql} wrote no file");
        assert_eq!(desk.files(), [""; 0], "{sql}");
    }

    const MANY: &str = "SELECT repeat('x', 200) || i AS s FROM generate_series(1, 1000000000) g(i)";

    #[test]
    fn a_kill_leaves_no_spilled_rows() {
        assert_a_kill_leaves_nothing(&format!("{MANY} ORDER BY s"), "");
    }

    #[test]
    fn a_kill_leaves_no_copy_of_a_pipe() {
        for source in ["stdin", "'/dev/stdin'"] {
            let sql = format!("CREATE TABLE t (a TEXT); COPY t FROM {source}");
            assert_a_kill_leaves_nothing(&sql, &csv_rows());
        }
    }

    #[test]
    fn a_kill_leaves_no_part_of_an_export() {
        for target in ["stdout", "'out.csv'"] {
            assert_a_kill_leaves_nothing(&format!("COPY ({MANY}) TO {target}"), "");
        }
    }

    #[test]
    fn the_shell_raises_its_limit_on_open_files() {
        let desk = Desk::new();
        let sql = "CREATE TABLE t (id INTEGER PRIMARY KEY) WITH (shard_by = 'bucket(40, id)');
            INSERT INTO t SELECT * FROM generate_series(1, 400)";
        let mut command = Command::new("sh");
        command.args(["-c", r#"ulimit -S -n 32; exec "$0" "$@""#, env!("CARGO_BIN_EXE_silt")]);
        command.arg(desk.path("db")).args(["-c", sql]);
        let ran = run(command, b"");
        assert_eq!((ran.status, &*ran.err), (0, ""));
    }
}
