package ipc

import (
	"crypto/md5"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// This file implements SASL DIGEST-MD5 (RFC 2831), the only mechanism with which Hadoop clients
// authenticate by token.

const realm = "default"

// A digestChallenge is the server's first message in the exchange.
type digestChallenge struct {
	nonce         string
	minProtection Protection
}

func newDigestChallenge(minProtection Protection) digestChallenge {
	return digestChallenge{rand.Text(), minProtection}
}

func (c digestChallenge) encode() []byte {
	return fmt.Appendf(nil, `realm=%q,nonce=%q,qop=%q,charset=utf-8,cipher="rc4",algorithm=md5-sess`,
		realm, c.nonce, strings.Join(qopValues[:c.minProtection+1], ","))
}

// A digestResponse is the client's reply to a digestChallenge, keyed by directive name.
type digestResponse map[string]string

// directivePattern ignores backslash escapes, because no value that Hadoop sends needs one.
var directivePattern = regexp.MustCompile(`([a-z-]+)=(?:"([^"]*)"|([^",]*))`)

func parseDigestResponse(text []byte) digestResponse {
	r := digestResponse{}
	for _, match := range directivePattern.FindAllStringSubmatch(string(text), -1) {
		r[match[1]] = match[2] + match[3]
	}
	return r
}

// checkResponse checks that r matches c, and returns the token identifier and the protection that
// the client chose. It does not check the password.
func (c digestChallenge) checkResponse(r digestResponse) (identifier []byte, _ Protection, _ error) {
	protection := Protection(slices.Index(qopValues, r["qop"]))
	if protection < 0 || protection > c.minProtection || protection == Privacy && r["cipher"] != "rc4" {
		return nil, 0, AccessControl.Errorf("this cluster requires hadoop.rpc.protection=%s", c.minProtection)
	}
	identifier, err := base64.StdEncoding.DecodeString(r["username"])
	if err != nil || r["nonce"] != c.nonce || r["nc"] != "00000001" {
		return nil, 0, InvalidToken.Errorf("the SASL response has an invalid username, or its nonce or nonce count does not match this connection's challenge")
	}
	return identifier, protection, nil
}

// computeSessionKey returns H(A1) of the RFC. The client computes the same value only if it has the
// same password.
func (r digestResponse) computeSessionKey(password string) []byte {
	return hashFields(string(hashFields(r["username"], r["realm"], password)), r["nonce"], r["cnonce"])
}

// computeResponseValue returns the RFC's response-value. method is "AUTHENTICATE" for the client's
// response, and empty for the server's rspauth.
func (r digestResponse) computeResponseValue(sessionKey []byte, method string) string {
	a2 := []string{method, r["digest-uri"]}
	if r["qop"] != qopValues[Authentication] {
		a2 = append(a2, strings.Repeat("0", 32))
	}
	return hex.EncodeToString(hashFields(hex.EncodeToString(sessionKey), r["nonce"], r["nc"], r["cnonce"], r["qop"], hex.EncodeToString(hashFields(a2...))))
}

// hashFields returns the MD5 sum of fields joined with colons.
func hashFields(fields ...string) []byte {
	sum := md5.Sum([]byte(strings.Join(fields, ":")))
	return sum[:]
}
