//! `match`, on a run-time value or on a host value.
//!
//! The macro cannot tell which it is, so it writes one loop that serves both. Each turn tries one arm:
//!
//! ```text
//! loop {
//!     'arm: {
//!         let value = match arms.next() {
//!             0 => { if !arms.enter(test, state) { continue } body }
//!             _ => last_body,
//!         };
//!         arms.give(value);
//!     }
//!     if arms.is_on_host() { break }
//!     arms.if_staged();
//!     if arms.end(state) { break }
//! }
//! arms.finish()
//! ```
//!
//! A run-time value makes it a chain of `if`s. A host value runs one body, which may give, move and change what it likes.

use std::convert::Infallible;

use super::{Branch, State};
use crate::capture::recorder::fail;
use crate::capture::staging::{AsHost, AsStaged};
use crate::value::Parts;
use crate::value::number::Exp;

/// A `match` on a run-time value, whose arms give a `V`.
pub struct Arms<V> {
    /// One for each arm that has been tested. Each later one is inside the `else` of the one before.
    branches: Vec<Branch<V>>,
    /// Whether the first arm of the last branch is being recorded.
    entered: bool,
    value: Option<V>,
}

impl AsStaged {
    pub fn arms<V>(self) -> Arms<V> {
        Arms { branches: Vec::new(), entered: false, value: None }
    }
}

impl<V> Arms<V> {
    /// The arm to try.
    pub fn next(&self) -> usize {
        self.branches.len()
    }

    /// Says whether to record the arm's body, which runs if `cond`.
    pub fn enter(&mut self, cond: Exp<bool>, state: State<'_, '_>) -> bool
    where
        V: Parts,
    {
        let mut branch = Branch::new(cond, state);
        self.entered = branch.then();
        if !self.entered {
            branch.otherwise(state);
        }
        self.branches.push(branch);
        self.entered
    }

    /// The arm ends with this result.
    pub fn give(&mut self, value: V) {
        self.value = Some(value);
    }

    pub fn is_on_host(&self) -> bool {
        false
    }

    /// A gate.
    pub fn if_staged(&self) {}

    /// Ends the arm, and says whether that ends the `match`.
    pub fn end(&mut self, state: State<'_, '_>) -> bool
    where
        V: Parts,
    {
        if let (true, Some(branch)) = (std::mem::take(&mut self.entered), self.branches.last_mut()) {
            self.value.take().into_iter().for_each(|value| branch.edge(value, state));
            if branch.otherwise(state) {
                return false;
            }
        }
        while let Some(mut branch) = self.branches.pop() {
            self.value.into_iter().for_each(|value| branch.edge(value, state));
            self.value = branch.finish(state);
        }
        true
    }

    /// The result, unless no arm reaches its end.
    pub fn finish(self) -> Option<V> {
        self.value
    }
}

/// A `match` on a host value. Its methods are those of [`Arms`].
pub struct HostArms<V> {
    next: usize,
    value: Option<V>,
}

impl AsHost {
    pub fn arms<V>(self) -> HostArms<V> {
        HostArms { next: 0, value: None }
    }
}

impl<V> HostArms<V> {
    pub fn next(&self) -> usize {
        self.next
    }

    pub fn enter(&mut self, cond: Exp<bool>, _: &mut [()]) -> bool {
        self.next += 1;
        cond.known().unwrap_or_else(|| {
            fail(
                "a `match` on a host value chooses its arm at capture, but this test is known only when the kernel \
                 runs; move it to an `if` or a `match` inside the arm",
            )
        })
    }

    pub fn give(&mut self, value: V) {
        self.value = Some(value);
    }

    pub fn is_on_host(&self) -> bool {
        true
    }

    pub fn if_staged(&self) -> Infallible {
        unreachable!("it is on the host")
    }

    pub fn end(&mut self, _: &mut [()]) -> bool {
        true
    }

    pub fn finish(self) -> Option<V> {
        self.value
    }
}
