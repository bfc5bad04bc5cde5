// Package e2e holds the tests of rlock's promise: the real binary and real servers,
// under one fault at a time and under random ones. They run on Linux.
package e2e
