// Package integration tests sqlpool against real servers, drivers and
// libraries. Run it with make test, which installs and starts the servers;
// under a plain go test, the tests that need one are skipped.
package integration
