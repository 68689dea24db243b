//! A write that a server may have accepted is never sent again unasked.
