package yarn

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/internal/hadoop/ipc"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// claims is the content of a token identifier. Tokens are not stored: each stays valid for as long
// as a certificate of its principal would, or until it expires.
//
// The field names are JSON keys in tokens that outlive an upgrade, so they must not change.
type claims struct {
	Kind string
	// Holder is the principal: a user, or a managed application master. A user's revocation epoch
	// is copied from the certificate with which they fetched the token.
	Holder    identity.Identity
	App       fsm.AppID       `json:",omitempty"`
	Node      string          `json:",omitempty"`
	Container fsm.ContainerID `json:",omitempty"`
	// ExpiresUnixMs is set in a user token, unless a server of version 1 issued it.
	ExpiresUnixMs int64 `json:",omitempty"`

	// lastApp is not in the token. It is set if a retired secret signed it; see verifyWithAnyKey.
	lastApp *fsm.AppID
}

// A signingKey signs tokens. Its creation time is the cluster timestamp in YARN IDs.
type signingKey struct{ *record.TokenKey }

const (
	signatureSize = 16
	// maxIdentifierBytes keeps a SASL response, which contains the identifier in base64, within
	// Java's limit of 4 KiB.
	maxIdentifierBytes = 2560
)

func (k signingKey) computeMAC(purpose string, data []byte) []byte {
	mac := hmac.New(sha256.New, k.GetSecret())
	mac.Write([]byte(purpose))
	mac.Write(data)
	return mac.Sum(nil)
}

func (k signingKey) computeSignature(encodedClaims []byte) []byte {
	return k.computeMAC("signature", encodedClaims)[:signatureSize]
}

func (k signingKey) derivePassword(identifier []byte) []byte {
	return k.computeMAC("password", identifier)
}

// signToken returns the token for c, and is deterministic. The identifier includes a signature, so
// that an agent cannot construct one and can request passwords only for tokens that were presented
// to it.
func (k signingKey) signToken(c claims, service string) *hadoop.Token {
	encodedClaims, _ := json.Marshal(c) // cannot fail: c has only strings and numbers
	identifier := slices.Concat(k.computeSignature(encodedClaims), encodedClaims)
	return &hadoop.Token{Identifier: identifier, Password: k.derivePassword(identifier), Kind: c.Kind, Service: &service}
}

// verifyIdentifier checks the signature of identifier and returns its claims. That does not
// authenticate the caller: an identifier is not secret, and only the password proves possession of
// the token.
func (k signingKey) verifyIdentifier(identifier []byte) (c claims, _ error) {
	if len(k.GetSecret()) > 0 && len(identifier) > signatureSize {
		signature, encodedClaims := identifier[:signatureSize], identifier[signatureSize:]
		if hmac.Equal(signature, k.computeSignature(encodedClaims)) && json.Unmarshal(encodedClaims, &c) == nil {
			return c, nil
		}
	}
	return c, ipc.InvalidToken.Errorf("the token is not this cluster's, or was issued before the cluster was restored; run `bobbin yarn env` to get a new token")
}

// An audienceCheck reports whether a token is intended for the server or agent to which it was
// presented.
type audienceCheck func(claims) bool

func isServerAudience(c claims) bool {
	return c.Kind == hadoop.UserTokenKind || c.Kind == hadoop.MasterTokenKind
}

func newNodeAudienceCheck(agent identity.Identity) audienceCheck {
	return func(c claims) bool { return c.Kind == hadoop.NodeTokenKind && agent.MayRunNode(c.Node) }
}

// verifyForAudience is like verifyIdentifier, but also requires that the claims pass isAudience.
func (k signingKey) verifyForAudience(identifier []byte, isAudience audienceCheck) (claims, error) {
	c, err := k.verifyIdentifier(identifier)
	if err == nil && !isAudience(c) {
		err = ipc.InvalidToken.Errorf("the %s is not valid at this address", c.Kind)
	}
	return c, err
}

// IssueToken returns the token of caller: a master token for an application master, and otherwise a user
// token that expires after lifetimeMs. It creates the cluster's signing key if there is none.
func (a *Adapter) IssueToken(ctx context.Context, caller identity.Identity, lifetimeMs int64) (*api.YarnToken, error) {
	lifetime, err := resolveLifetime(lifetimeMs)
	if err != nil {
		return nil, err
	}
	newKey := &record.TokenKey{Secret: []byte(rand.Text() + rand.Text()), UnixMs: time.Now().UnixMilli()}
	c := &call{Adapter: a, ctx: ctx, Kind: hadoop.UserTokenKind, Holder: caller}
	issued := &api.YarnToken{}
	err = a.Propose(ctx, func(speculative *raftnode.SpeculativeState) error {
		_, err := speculative.Execute(&record.Command{Op: &record.Command_TokenKey{TokenKey: newKey}})
		c.key = signingKey{speculative.State().TokenKey}
		if err != nil || caller.Role != identity.Master {
			return err
		}
		c.Kind, c.App = hadoop.MasterTokenKind, fsm.AppID(caller.AppID())
		app, err := speculative.State().FindApp(c.App)
		if err != nil {
			return err
		} else if !a.CallerOwnsApp(ctx, app) {
			return fsm.NewFencedError(app.ID)
		}
		issued.Container = c.key.toContainerID(app.ID, getCurrentAttempt(app), app.Master).Text()
		return nil
	})
	if err != nil {
		return nil, err
	}
	if c.Kind == hadoop.UserTokenKind {
		c.ExpiresUnixMs = time.Now().Add(lifetime).UnixMilli()
	}
	token := c.key.signToken(c.claims, "")
	if len(token.Identifier) > maxIdentifierBytes {
		return nil, status.Errorf(codes.FailedPrecondition,
			"the name and groups of %s need a YARN token identifier of %d bytes, and the limit is %d; add the user again with fewer groups",
			caller.Name, len(token.Identifier), maxIdentifierBytes)
	}
	issued.Identifier, issued.Password, issued.ExpiresUnixMs = token.Identifier, token.Password, c.ExpiresUnixMs
	return issued, nil
}
