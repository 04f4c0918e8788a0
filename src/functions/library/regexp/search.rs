//! Searching by a regular expression, in a way that can be stopped.
//!
//! A search takes up to the pattern's size times the text's length, and the `regex` crates give no
//! way to end one early. So they are given only searches for which that product is small. For a
//! larger one, their automata are stepped through the text here:
//!
//! 1. The lazy DFA, which is fast, finds where the match ends, or that there is none.
//! 2. If the text up to there is still too long, the NFA is simulated to find the groups.

use std::ops::Range;
use std::rc::Rc;

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, NFA, State};
use regex_automata::util::captures::Captures;
use regex_automata::util::primitives::{NonMaxUsize, StateID};
use regex_automata::util::syntax;
use regex_automata::{Input, PatternID, meta};

use crate::error::{Error, Result};
use crate::interrupt::Pace;

/// The largest search, in states times bytes, that may run without a check for a stop.
const MAX_COST: usize = 1 << 25;
const BYTES_PER_STATE: usize = 32;

pub(super) struct Regex {
    pattern: String,
    syntax: syntax::Config,
    whole: meta::Regex,
    /// About how many states its NFA has.
    size: usize,
    /// Built by the first costly search.
    automata: Option<Box<Automata>>,
    found: Captures,
    pace: Pace,
}

struct Automata {
    dfa: DFA,
    cache: Cache,
}

/// Where the first match ends.
enum End {
    NoMatch,
    At(usize),
    /// The DFA cannot tell, as for a word boundary beside a letter that is not ASCII.
    Unknown,
}

fn invalid(problem: impl std::fmt::Display) -> Error {
    Error::invalid_regexp(format!("invalid regular expression: {problem}"))
}

impl Regex {
    pub fn new(pattern: String, syntax: syntax::Config) -> Result<Self> {
        let whole = meta::Builder::new().syntax(syntax).build(&pattern).map_err(|error| {
            error.syntax_error().map_or_else(|| invalid("it is too large"), invalid)
        })?;
        let (size, found) = (1 + whole.memory_usage() / BYTES_PER_STATE, whole.create_captures());
        Ok(Self { pattern, syntax, whole, size, automata: None, found, pace: Pace::default() })
    }

    pub fn is_match(&mut self, text: &str) -> Result<bool> {
        if self.is_quick(0..text.len())? {
            return Ok(self.whole.is_match(text));
        }
        match self.end(text, 0)? {
            End::NoMatch => Ok(false),
            End::At(_) => Ok(true),
            End::Unknown => Ok(self.find(text, 0)?.is_some()),
        }
    }

    /// The groups of the first match that starts at byte `from` or later.
    pub fn find(&mut self, text: &str, from: usize) -> Result<Option<&Captures>> {
        let mut span = from..text.len();
        if !self.is_quick(span.clone())? {
            match self.end(text, from)? {
                End::NoMatch => return Ok(None),
                End::At(end) => span.end = end,
                End::Unknown => {}
            }
        }
        if self.is_quick(span.clone())? {
            self.whole.search_captures(&Input::new(text).range(span), &mut self.found);
        } else {
            let nfa = self.automata()?.dfa.get_nfa().clone();
            simulate(&nfa, text, span, &mut self.found, &mut self.pace)?;
        }
        Ok(self.found.is_match().then_some(&self.found))
    }

    /// Whether `span` may be searched in one call, which then counts as done.
    fn is_quick(&mut self, span: Range<usize>) -> Result<bool> {
        let cost = self.size.saturating_mul(span.len());
        self.pace.step(cost.min(MAX_COST) / 64)?;
        Ok(cost <= MAX_COST)
    }

    fn automata(&mut self) -> Result<&mut Automata> {
        let automata = match self.automata.take() {
            Some(automata) => automata,
            None => {
                let nfa = thompson::Compiler::new().syntax(self.syntax).build(&self.pattern);
                let options =
                    DFA::config().unicode_word_boundary(true).skip_cache_capacity_check(true);
                let dfa = DFA::builder().configure(options).build_from_nfa(nfa.map_err(invalid)?);
                let dfa = dfa.map_err(invalid)?;
                Box::new(Automata { cache: dfa.create_cache(), dfa })
            }
        };
        Ok(self.automata.insert(automata))
    }

    fn end(&mut self, text: &str, from: usize) -> Result<End> {
        // Most bytes cost one lookup, but any may have to build a new state of the DFA.
        let (mut pace, cost_of_byte) = (Pace::default(), self.size / 64);
        let Automata { dfa, cache } = self.automata()?;
        let Ok(mut state) = dfa.start_state_forward(cache, &Input::new(text).range(from..)) else {
            return Ok(End::Unknown);
        };
        let mut end = End::NoMatch;
        for at in from..=text.len() {
            pace.step(cost_of_byte)?;
            let next = match text.as_bytes().get(at) {
                Some(byte) => dfa.next_state(cache, state, *byte),
                None => dfa.next_eoi_state(cache, state),
            };
            // A match shows one byte late.
            state = match next {
                Ok(next) if !next.is_tagged() => next,
                Ok(next) if next.is_dead() => break,
                Ok(next) if next.is_match() && text.is_char_boundary(at) => {
                    end = End::At(at);
                    next
                }
                _ => return Ok(End::Unknown),
            };
        }
        Ok(end)
    }
}

/// One way through the NFA: its state, and where each group started and ended on the way.
type Thread = (StateID, Rc<[Option<NonMaxUsize>]>);

/// The threads that wait for the next byte, the preferred one first.
struct Threads<'a> {
    nfa: &'a NFA,
    text: &'a [u8],
    waiting: Vec<Thread>,
    /// For each state, the last position at which a thread reached it. A second one adds nothing.
    reached: Vec<Option<usize>>,
    stack: Vec<Thread>,
}

impl Threads<'_> {
    /// Adds all that `thread` becomes at position `at` without reading a byte.
    fn add(&mut self, thread: Thread, at: usize, pace: &mut Pace) -> Result<()> {
        self.stack.push(thread);
        while let Some((state, mut slots)) = self.stack.pop() {
            pace.step(slots.len())?;
            if self.reached[state.as_usize()].replace(at) == Some(at) {
                continue;
            }
            match self.nfa.state(state) {
                State::Look { look, next } => {
                    if self.nfa.look_matcher().matches(*look, self.text, at) {
                        self.stack.push((*next, slots));
                    }
                }
                State::Union { alternates } => {
                    self.stack
                        .extend(alternates.iter().rev().map(|next| (*next, Rc::clone(&slots))));
                }
                State::BinaryUnion { alt1, alt2 } => {
                    self.stack.extend([(*alt2, Rc::clone(&slots)), (*alt1, slots)]);
                }
                State::Capture { next, slot, .. } => {
                    Rc::make_mut(&mut slots)[slot.as_usize()] = NonMaxUsize::new(at);
                    self.stack.push((*next, slots));
                }
                _ => self.waiting.push((state, slots)),
            }
        }
        Ok(())
    }
}

/// Pike's algorithm: all threads read each byte in step.
fn simulate(
    nfa: &NFA,
    text: &str,
    span: Range<usize>,
    found: &mut Captures,
    pace: &mut Pace,
) -> Result<()> {
    let (bytes, reached) = (text.as_bytes(), vec![None; nfa.states().len()]);
    let mut threads = Threads { nfa, text: bytes, waiting: Vec::new(), reached, stack: Vec::new() };
    let (no_groups, mut reading) = (Rc::from(vec![None; found.slots().len()]), Vec::new());
    found.clear();
    for at in span.start..=span.end {
        if found.is_match() && threads.waiting.is_empty() {
            break;
        }
        if !found.is_match() && text.is_char_boundary(at) {
            threads.add((nfa.start_anchored(), Rc::clone(&no_groups)), at, pace)?;
        }
        std::mem::swap(&mut reading, &mut threads.waiting);
        for (state, slots) in reading.drain(..) {
            let next = match (nfa.state(state), bytes[..span.end].get(at)) {
                (State::Match { .. }, _) => {
                    found.set_pattern(Some(PatternID::ZERO));
                    found.slots_mut().copy_from_slice(&slots);
                    // Only the threads that are preferred to this one can still replace its match.
                    break;
                }
                (State::ByteRange { trans }, Some(byte)) => {
                    trans.matches_byte(*byte).then_some(trans.next)
                }
                (State::Sparse(transitions), Some(byte)) => transitions.matches_byte(*byte),
                (State::Dense(transitions), Some(byte)) => transitions.matches_byte(*byte),
                _ => None,
            };
            if let Some(next) = next {
                threads.add((next, slots), at + 1, pace)?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_pattern(random: &mut fastrand::Rng, depth: usize) -> String {
        const LEAVES: [&str; 10] = ["a", "b", "é", ".", r"\w", r"\b", r"\B", "^", "$", ""];
        if depth == 0 {
            return LEAVES[random.usize(..LEAVES.len())].into();
        }
        let (a, b) = (random_pattern(random, depth - 1), random_pattern(random, depth - 1));
        match random.u8(..6) {
            0 => format!("({a}|{b})"),
            1 => format!("({a})*{b}"),
            2 => format!("(?:{a})+?{b}"),
            3 => format!("{a}({b})?"),
            _ => a + &b,
        }
    }

    #[test]
    fn a_search_in_steps_finds_what_one_call_finds() {
        let mut random = fastrand::Rng::with_seed(3);
        for round in 0..1500 {
            let pattern = random_pattern(&mut random, 1 + round % 3);
            let compile = || Regex::new(pattern.clone(), syntax::Config::new()).unwrap();
            let (mut quick, mut costly) = (compile(), Regex { size: MAX_COST + 1, ..compile() });
            let text: String = (0..8).map(|_| ['a', 'b', 'é', ' '][random.usize(..4)]).collect();
            assert_eq!(costly.is_match(&text).unwrap(), quick.is_match(&text).unwrap());
            for (from, _) in text.char_indices() {
                let groups = |regex: &mut Regex| {
                    regex.find(&text, from).unwrap().map(|found| found.iter().collect::<Vec<_>>())
                };
                assert_eq!(
                    groups(&mut costly),
                    groups(&mut quick),
                    "{pattern} in {text} at {from}"
                );
            }
        }
    }
}
