//! The shell for Silt databases, and its subcommands. It uses only the public API.
//!
//! The [`runner`] reads a [`script`], or an entry from the prompt in [`repl`]. It hands dot commands
//! to [`commands`] and SQL to the [`session`], which prints results through [`output`].

mod commands;
mod copy_stream;
mod failure;
mod load;
mod maintenance;
mod missing;
mod output;
mod progress;
mod repl;
mod runner;
mod script;
mod session;
mod slt;
mod sql;
mod style;
mod watch;
#[cfg(feature = "distributed")]
mod worker;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use siltdb::blocking::Database;

use self::failure::{Failure, Result};
use self::output::Format;
use self::runner::run_script;
use self::script::Script;
use self::session::{Bail, Session};

/// The shell of Silt, an embedded SQL database.
///
/// With no SQL, -c or -f, statements come from standard input. Type .help there for the dot
/// commands.
#[derive(Parser)]
#[command(name = "silt", version, args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    tool: Option<Tool>,
    /// A folder (created when it is first needed), s3://bucket/prefix, or :memory:
    #[arg(default_value = ":memory:")]
    db: String,
    /// SQL or dot commands to run, as with -c
    sql: Vec<String>,
    /// Run SQL or a dot command; -c and -f run in the order given
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Vec<String>,
    /// Run a script; - is standard input
    #[arg(short, long)]
    file: Vec<PathBuf>,
    /// How results are printed
    #[arg(long, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
    /// Refuse to change the database
    #[arg(long)]
    read_only: bool,
    /// Stop at the first error
    #[arg(long)]
    bail: bool,
    /// Give a setting a value
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    set: Vec<Setting>,
}

#[derive(Subcommand)]
enum Tool {
    /// Run sqllogictest files
    Slt(slt::Arguments),
    /// Check every checksum, order and reference, and list all problems
    Verify {
        /// A folder or s3://bucket/prefix
        db: String,
    },
    /// Copy a database, which may be in use, and verify the copy
    Backup {
        /// A folder or s3://bucket/prefix
        db: String,
        /// A new or empty folder or s3://bucket/prefix
        dest: String,
    },
    /// Run parts of other processes' queries on sharded tables
    ///
    /// It needs a token in SILT_WORKER_TOKEN, and on any address but loopback also --allow.
    #[cfg(feature = "distributed")]
    Worker {
        /// An address and a port, such as 127.0.0.1:7001
        #[arg(long, value_name = "ADDRESS")]
        listen: std::net::SocketAddr,
        /// Read only databases inside this folder or s3://bucket/prefix; may be repeated
        #[arg(long, value_name = "LOCATION")]
        allow: Vec<String>,
    },
}

type Setting = (String, String);

fn parse_setting(text: &str) -> Result<Setting, &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

fn open(location: &str, settings: &[Setting]) -> siltdb::Result<Database> {
    let builder = Database::builder();
    settings.iter().fold(builder, |builder, (name, value)| builder.set(name, value)).open(location)
}

/// Does what a command line says, and tells whether all of it succeeded.
pub fn run(command_line: impl IntoIterator<Item = OsString>) -> bool {
    let matches = Arguments::command().get_matches_from(command_line);
    let mut arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let started = start_logging().inspect(|()| raise_open_file_limit());
    let succeeded = started.and_then(|()| match arguments.tool.take() {
        Some(Tool::Slt(arguments)) => slt::run(&arguments),
        Some(Tool::Verify { db }) => maintenance::verify(&db),
        Some(Tool::Backup { db, dest }) => maintenance::backup(&db, &dest),
        #[cfg(feature = "distributed")]
        Some(Tool::Worker { listen, allow }) => worker::run(listen, &allow),
        None => shell(arguments, &matches),
    });
    match succeeded {
        Ok(succeeded) => succeeded,
        Err(Failure::Stop) => true,
        Err(failure) => {
            failure.report(None);
            false
        }
    }
}

/// `SILT_LOG=debug` shows the engine's events on standard error.
fn start_logging() -> Result<()> {
    let Ok(level) = std::env::var("SILT_LOG") else { return Ok(()) };
    let level: tracing::Level =
        level.parse().map_err(|e| Failure::new(format!("SILT_LOG: {e}")))?;
    let subscriber = tracing_subscriber::fmt().with_max_level(level).with_writer(io::stderr);
    subscriber.with_ansi(style::has_color(io::stderr().is_terminal())).init();
    Ok(())
}

/// Each shard needs a few descriptors, and the usual soft limit is only 1,024 or 256.
fn raise_open_file_limit() {
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

enum Step {
    Command(String),
    File(PathBuf),
}

/// Whether every statement succeeded.
fn shell(arguments: Arguments, matches: &ArgMatches) -> Result<bool> {
    let positions = |id| matches.indices_of(id).into_iter().flatten();
    let commands = positions("command").zip(arguments.command.into_iter().map(Step::Command));
    let files = positions("file").zip(arguments.file.into_iter().map(Step::File));
    let bare = positions("sql").zip(arguments.sql.into_iter().map(Step::Command));
    let mut steps: Vec<_> = commands.chain(bare).chain(files).collect();
    steps.sort_by_key(|(position, _)| *position);

    let mut settings = arguments.set;
    if arguments.read_only {
        settings.push(("access".to_owned(), "read_only".to_owned()));
    }
    let mut session = Session::open(&arguments.db, settings)?;
    session.output.format = arguments.format;
    if arguments.bail {
        session.bail = Bail::Always;
    }

    let interactive = steps.is_empty() && io::stdin().is_terminal();
    let outcome = if interactive {
        repl::run(&mut session, &arguments.db)
    } else if steps.is_empty() {
        run_script(&mut session, Script::standard_input())
    } else {
        steps.into_iter().try_for_each(|(_, step)| match step {
            Step::Command(sql) => run_script(&mut session, Script::typed(sql)),
            Step::File(path) if path.as_os_str() == "-" => {
                run_script(&mut session, Script::standard_input())
            }
            Step::File(path) => {
                let outcome =
                    Script::file(&path).and_then(|script| run_script(&mut session, script));
                session.settle(outcome, None, session.scope())
            }
        })
    };
    Ok(session.close(outcome))
}
