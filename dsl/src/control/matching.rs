//! Records a `match`, whose scrutinee may be staged or a host value.
//!
//! The macro cannot tell which it is, so it writes one host loop that serves both. Each iteration tries one
//! arm:
//!
//! ```text
//! let mut arms = side.arms();   // `side` is `AsStaged` or `AsHost`
//! loop {
//!     'arm: {
//!         let value = match arms.next() {
//!             0 => { if !arms.enter(test, state) { continue } body }
//!             1 => last_body,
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
//! A staged scrutinee makes this a chain of `if`s. A host scrutinee runs exactly one body. The gate
//! `if_staged` then shows rustc that no body runs twice, so a body may move and change host values.

use std::convert::Infallible;

use super::{Branch, State};
use crate::capture::recorder::fail;
use crate::capture::staging::{AsHost, AsStaged};
use crate::value::Parts;
use crate::value::number::Exp;

/// A `match` on a staged value, whose arms have the staged type `V`.
pub struct Arms<V> {
    /// An `if` for each arm that has been tested. Each is nested in the `else` of the one before.
    branches: Vec<Branch<V>>,
    /// Whether the `then` arm of the last branch is being recorded.
    entered: bool,
    value: Option<V>,
}

impl AsStaged {
    pub fn arms<V>(self) -> Arms<V> {
        Arms { branches: Vec::new(), entered: false, value: None }
    }
}

impl<V> Arms<V> {
    /// Returns the number of the arm to try next.
    pub fn next(&self) -> usize {
        self.branches.len()
    }

    /// Starts an arm that is taken if `cond` holds. Returns whether to record its body.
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

    /// Sets the result of the current arm.
    pub fn give(&mut self, value: V) {
        self.value = Some(value);
    }

    pub fn is_on_host(&self) -> bool {
        false
    }

    /// An open gate: the code after it runs.
    pub fn if_staged(&self) {}

    /// Ends the current arm. Returns true, after emitting all the `if`s, if no later arm can be reached.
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

    /// Returns the merged result, or `None` if no arm reaches its end.
    pub fn finish(self) -> Option<V> {
        self.value
    }
}

/// A `match` on a host value. It has the same methods as [`Arms`], but selects one arm at capture.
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

    /// A closed gate: rustc treats the code after it as unreachable.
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
