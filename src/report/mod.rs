//! A page of HTML about a kernel.
