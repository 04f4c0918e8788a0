//! The turn: the right to commit next, which threads and processes get in order of arrival.
//!
//! One word names the holder, and it alone keeps two from committing at once. The order comes from
//! tickets, as at a counter:
//!
//! ```text
//!            front            next ticket
//! holder  <-   7    8    9    10
//! ```
//!
//! While nobody has a ticket, waiters race for the turn for up to [`SPIN`] before they take one.
//!
//! Any process may be killed or stopped at any point. A holder that has died is replaced. A waiter
//! that does not take the free turn promptly is passed over, and may take it whenever it wakes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::Thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::peers::WriterId;
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt::{self, POLL_PERIOD};
use crate::store::{Clock, PageLayout, Word};

/// How long the turn stays free for the waiter at the front.
const OFFER_PERIOD: Duration = Duration::from_millis(20);
/// Another process cannot wake a waiter, so waiters look again. They do so at once for as long as a
/// commit takes, both before and after taking a ticket. Then each pauses for a share of what it has waited.
const SPIN: Duration = Duration::from_micros(100);
const SHORTEST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(2);
/// Even with no timeout, a waiter gives another process this long to finish one statement.
const STATEMENT_GRACE: Duration = Duration::from_millis(250);
/// How many of the latest tickets can be marked as withdrawn. Any other is passed over.
const WITHDRAWN: usize = 256;

const FREE: u64 = 0;

/// For how long the turn is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HeldFor {
    /// One statement or commit, which ends by itself.
    Statement,
    /// Until the program ends a transaction.
    Transaction,
}

/// What the holder's word says.
#[derive(Clone, Copy)]
struct Holder {
    writer: WriterId,
    held_for: HeldFor,
    process: u32,
}

impl Holder {
    fn encode(self) -> u64 {
        let is_transaction = u64::from(self.held_for == HeldFor::Transaction);
        u64::from(self.writer.0) << 32 | u64::from(self.process) << 1 | is_transaction
    }

    fn decode(word: u64) -> Self {
        let held_for = if word & 1 == 1 { HeldFor::Transaction } else { HeldFor::Statement };
        Self { writer: WriterId((word >> 32) as u32), held_for, process: word as u32 >> 1 }
    }
}

pub(super) struct Turn {
    holder: Word,
    next_ticket: Word,
    /// The first ticket that has not been served, withdrawn or passed over.
    front: Word,
    /// For a ticket whose waiter has given up: the ticket after it.
    withdrawn: Vec<Word>,
    own: WriterId,
    process: u32,
    /// This handle's waiters, by their tickets.
    waiters: Mutex<BTreeMap<u64, Thread>>,
}

/// The terms of one wait.
pub(super) struct Wait<'a> {
    pub timeout: Duration,
    pub clock: &'a dyn Clock,
    pub is_alive: &'a dyn Fn(WriterId) -> Result<bool>,
}

/// The turn, until this is dropped. It may move from thread to thread.
pub(crate) struct HeldTurn {
    turn: Arc<Turn>,
    word: u64,
}

impl Drop for HeldTurn {
    fn drop(&mut self) {
        // It has lost the turn already if its database was closed.
        self.turn.holder.replace(self.word, FREE);
        self.turn.wake_first();
    }
}

impl Turn {
    pub fn new(page: &mut PageLayout, own: WriterId) -> Self {
        Self {
            holder: page.word(),
            next_ticket: page.word(),
            front: page.word(),
            withdrawn: (0..WITHDRAWN).map(|_| page.word()).collect(),
            own,
            process: std::process::id(),
            waiters: Mutex::default(),
        }
    }

    fn has_waiters(&self) -> bool {
        self.front.get() < self.next_ticket.get()
    }

    fn take_if_free(self: &Arc<Self>, held_for: HeldFor) -> Option<HeldTurn> {
        let word = Holder { writer: self.own, held_for, process: self.process }.encode();
        self.holder.replace(FREE, word).then(|| HeldTurn { turn: self.clone(), word })
    }

    pub fn try_take(self: &Arc<Self>, held_for: HeldFor) -> Option<HeldTurn> {
        if self.has_waiters() { None } else { self.take_if_free(held_for) }
    }

    pub fn take(self: &Arc<Self>, held_for: HeldFor, wait: &Wait<'_>) -> Result<HeldTurn> {
        if let Some(turn) = self.take_soon(held_for, wait.clock) {
            return Ok(turn);
        }
        let ticket = self.next_ticket.increment();
        self.waiters.lock().insert(ticket, std::thread::current());
        let outcome = self.wait_in_line(ticket, held_for, wait);
        self.waiters.lock().remove(&ticket);
        if outcome.is_ok() {
            self.front.raise(ticket + 1);
        } else {
            self.withdrawn[ticket as usize % WITHDRAWN].raise(ticket + 1);
            self.skip_withdrawn();
            self.wake_first();
        }
        outcome
    }

    /// While nobody has a ticket, tries for as long as a commit takes. A line is slower, since the
    /// turn stays free until the system runs the one thread at its front.
    fn take_soon(self: &Arc<Self>, held_for: HeldFor, clock: &dyn Clock) -> Option<HeldTurn> {
        let started = clock.instant();
        while clock.is_running() && !self.has_waiters() && clock.instant() - started < SPIN {
            std::thread::yield_now();
            if let Some(turn) = self.try_take(held_for) {
                return Some(turn);
            }
        }
        None
    }

    /// Moves the front past the tickets that were withdrawn, and gives it.
    fn skip_withdrawn(&self) -> u64 {
        let mut front = self.front.get();
        while self.withdrawn[front as usize % WITHDRAWN].get() == front + 1 {
            self.front.raise(front + 1);
            front = self.front.get();
        }
        front
    }

    fn wake_first(&self) {
        if self.has_waiters()
            && let Some((_, thread)) = self.waiters.lock().first_key_value()
        {
            thread.unpark();
        }
    }

    fn wait_in_line(
        self: &Arc<Self>,
        ticket: u64,
        held_for: HeldFor,
        wait: &Wait<'_>,
    ) -> Result<HeldTurn> {
        let started = wait.clock.instant();
        // The ticket for which the turn was last seen to be free, and since when.
        let mut offered: Option<(u64, Duration)> = None;
        let mut next_probe = LONGEST_PAUSE;
        loop {
            let (front, word) = (self.skip_withdrawn(), self.holder.get());
            let waited = wait.clock.instant() - started;
            if word != FREE {
                offered = None;
                let holder = Holder::decode(word);
                let is_late =
                    self.patience_with(holder, wait.timeout).is_some_and(|most| waited >= most);
                if holder.writer != self.own && (is_late || waited >= next_probe) {
                    next_probe = waited + POLL_PERIOD;
                    if !(wait.is_alive)(holder.writer)? {
                        self.holder.replace(word, FREE);
                        continue;
                    }
                }
                if is_late {
                    return Err(self.busy(holder));
                }
            } else if front >= ticket {
                match self.take_if_free(held_for) {
                    Some(turn) => return Ok(turn),
                    None => continue,
                }
            } else {
                let (_, since) = *offered
                    .insert(offered.filter(|seen| seen.0 == front).unwrap_or((front, waited)));
                if waited - since >= OFFER_PERIOD {
                    self.front.raise(front + 1);
                    continue;
                }
            }
            interrupt::check()?;
            pause(wait.clock, waited, ticket.saturating_sub(front));
        }
    }

    /// How long a waiter waits for `holder`, or `None` for no limit. A statement of this handle is
    /// waited for to its end.
    fn patience_with(&self, holder: Holder, timeout: Duration) -> Option<Duration> {
        match holder.held_for {
            HeldFor::Transaction => Some(timeout),
            HeldFor::Statement => (holder.writer != self.own).then(|| timeout.max(STATEMENT_GRACE)),
        }
    }

    fn busy(&self, Holder { process, held_for, .. }: Holder) -> Error {
        let who = match process == self.process {
            true => format!("another connection of this process ({process})"),
            false => format!("process {process}"),
        };
        let (what, advice) = match held_for {
            HeldFor::Transaction => ("a transaction", "end that transaction"),
            HeldFor::Statement => ("a statement", "let that finish"),
        };
        let message =
            format!("{who} holds the turn to write, for {what}; {advice}, or raise busy_timeout");
        Error::new(ErrorKind::Busy, message)
    }
}

/// Lets a little time pass, for a waiter that has so many others `ahead` of it.
fn pause(clock: &dyn Clock, waited: Duration, ahead: u64) {
    let shortest = SHORTEST_PAUSE * (ahead.min(WITHDRAWN as u64) as u32 + 1);
    if !clock.is_running() {
        clock.sleep(LONGEST_PAUSE);
    } else if waited < SPIN {
        std::thread::yield_now();
    } else {
        std::thread::park_timeout((waited / 8).max(shortest).min(LONGEST_PAUSE));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{SharedPage, Store};

    fn take(turn: &Arc<Turn>) -> HeldTurn {
        let store = Store::memory();
        let wait = Wait { timeout: Duration::MAX, clock: store.clock(), is_alive: &|_| Ok(true) };
        turn.take(HeldFor::Transaction, &wait).unwrap()
    }

    #[test]
    fn waiters_of_several_processes_are_served_in_order_of_arrival() {
        let page = SharedPage::private();
        let turns = [1, 2].map(|id| Arc::new(Turn::new(&mut page.clone().layout(), WriterId(id))));
        // A waiter that the system does not run for a while is rightly passed over, so it tries again.
        let is_in_order = |_| {
            let (first, served) = (take(&turns[0]), Mutex::new(Vec::new()));
            std::thread::scope(|scope| {
                for (number, turn) in (0..6).zip(turns.iter().cycle()) {
                    let (tickets, served) = (turn.next_ticket.get(), &served);
                    scope.spawn(move || {
                        let _turn = take(turn);
                        served.lock().push(number);
                    });
                    while turn.next_ticket.get() == tickets {
                        std::thread::yield_now();
                    }
                }
                drop(first);
            });
            served.into_inner().is_sorted()
        };
        assert!((0..5).any(is_in_order));
    }

    #[test]
    fn a_waiter_that_never_comes_is_passed_over() {
        let turn = Arc::new(Turn::new(&mut SharedPage::private().layout(), WriterId(1)));
        turn.next_ticket.increment();
        assert!(turn.try_take(HeldFor::Statement).is_none());
        drop(take(&turn));
        assert!(turn.try_take(HeldFor::Statement).is_some());
    }
}
