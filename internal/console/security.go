package console

import (
	"crypto/subtle"
	"net/http"
	"net/url"
	"slices"
)

// baseCSP is the part of the Content Security Policy that the live pages and the reports share. It
// requires Trusted Types and allows no policy for them, so no string can become markup or script.
const baseCSP = "default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

var securityHeaders = map[string]string{
	"Content-Security-Policy":      baseCSP + "; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; frame-ancestors 'none'",
	"Cache-Control":                "no-store",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "no-referrer",
	"X-Content-Type-Options":       "nosniff",
}

// requireSameOrigin sets securityHeaders and rejects requests from other sites. The Host check
// prevents DNS rebinding. It accepts any port, because a tunnel may forward from a different one.
func requireSameOrigin(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range securityHeaders {
			w.Header().Set(name, value)
		}
		switch origin := r.Header.Get("Origin"); {
		case !slices.Contains([]string{"127.0.0.1", "localhost", "::1"}, (&url.URL{Host: r.Host}).Hostname()):
			http.Error(w, "the console accepts requests only for the host 127.0.0.1 or localhost", http.StatusForbidden)
		case origin != "" && origin != "http://"+r.Host:
			http.Error(w, "the console does not accept cross-origin requests", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// requireSecret rejects requests that lack secret as a bearer token. A cookie would be unsafe,
// because the browser would also send it to every other port of this machine.
func requireSecret(secret string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+secret)) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "open the link that `bobbin ui` printed; each run generates a new secret", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
