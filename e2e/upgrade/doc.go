// Package upgrade tests this build against the first release: on the data that the release
// stored, with the clients that it shipped, and beside its nodes on one Redis.
//
// The release is built from this repository's history, once, into the user's cache folder.
package upgrade
