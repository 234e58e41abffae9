// Package console implements Bobbin's web UI: the HTTP server behind `bobbin ui`, and the
// self-contained HTML reports of `bobbin sim --html` and `bobbin drill --html`.
//
// The pages are in the web directory and are served as they are, with no build step. They poll the
// JSON endpoints in handler.go. All pages share cached responses and streams, so the load on the
// leader does not depend on the number of open pages. The server listens only on the loopback
// interface, and every endpoint requires the secret that is in the console's URL.
//
// The JavaScript reads the JSON keys of the types here; web/api.js lists them.
package console
