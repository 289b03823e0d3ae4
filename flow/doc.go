// Package flow is what users of Sluice define and read: the builders of a flow,
// the context that a stage works in, and the report of a run.
//
// A flow is a tree of nodes. [New], [Parallel], [Dynamic] and [ForEach] group
// stages; [Func] and any type with an Execute method do work; [WaitFile],
// [WaitEvent] and their kin wait for the outside world. Builder methods return
// a changed copy, so one node can be used in many places.
//
// The package does not import Temporal. Package worker runs flows, package
// starter starts and reads them, and package flowtest tests them.
package flow
