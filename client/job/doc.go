// Package job implements the application master behind `bobbin run`. It runs one command a given
// number of times, each time with a different index, and shows the progress and the output.
//
// [Run] makes the calling process the master. [Detach] instead submits an app whose master the
// cluster runs, and that master calls [Serve]. A detached master stores checkpoints, so that its
// replacement neither repeats a finished task nor skips one.
//
// Two formats are stored in the cluster and must stay readable by later releases: the JSON encoding
// of [Job] in BOBBIN_JOB, and the gob checkpoint, which includes [Summary] and [Failure]. Their keys
// are Go field names, so the exported fields of these types must not be renamed.
package job
