//! The interpreter with all of its features. It is a package of its own because cargo gives every build of one
//! package the same file name.

use loom_sandbox as _;
