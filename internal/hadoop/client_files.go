package hadoop

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// The default and maximum lifetimes of a user's token.
const (
	DefaultTokenLifetime = 7 * 24 * time.Hour
	MaxTokenLifetime     = 30 * 24 * time.Hour
)

// ClientFiles holds the paths of the files that one user's Hadoop clients need to reach a cluster.
type ClientFiles struct {
	ConfigDir string `json:"hadoop_conf_dir"`
	// TokenFile is outside the configuration directory, because Spark copies that whole directory
	// to every container.
	TokenFile string `json:"token_file"`
}

// WriteClientFiles writes conf/yarn-site.xml and the token file under dir. It overwrites an
// existing file only if Bobbin generated it.
func WriteClientFiles(ctx context.Context, dir string, servers []string, token *Token) (ClientFiles, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return ClientFiles{}, err
	}
	if strings.ContainsAny(dir, ":,") {
		return ClientFiles{}, fmt.Errorf("%s contains a colon or comma, so Hadoop would parse it as a list of paths; choose another directory", dir)
	}
	files := ClientFiles{ConfigDir: filepath.Join(dir, "conf"), TokenFile: filepath.Join(dir, "token")}
	sitePath := filepath.Join(files.ConfigDir, SiteFile)
	if err := errors.Join(
		checkReplaceable(sitePath, func(content []byte) bool { return bytes.HasPrefix(content, []byte(SiteHeader)) }),
		checkReplaceable(files.TokenFile, isUserTokenFile),
	); err != nil {
		return ClientFiles{}, err
	}
	if err := os.MkdirAll(files.ConfigDir, 0o700); err != nil {
		return ClientFiles{}, err
	}
	credentials := &Credentials{}
	credentials.AddToken(&Token{Identifier: token.Identifier, Password: token.Password, Kind: UserTokenKind, Service: new(buildTokenService(ctx, servers))})
	return files, errors.Join(
		identity.WritePrivate(sitePath, FormatSiteXML(servers)),
		identity.WritePrivate(files.TokenFile, credentials.Encode()),
	)
}

// checkReplaceable returns an error if a file exists at path and isGenerated rejects its content.
func checkReplaceable(path string, isGenerated func([]byte) bool) error {
	content, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err == nil && !isGenerated(content):
		return fmt.Errorf("%s exists, and Bobbin did not write it; move it, or choose another directory", path)
	}
	return err
}

func isUserTokenFile(file []byte) bool {
	c, err := ParseCredentials(file)
	return err == nil && len(c.Secrets) == 0 && len(c.Tokens) == 1 && c.Tokens[0].Alias == UserTokenKind
}

// buildTokenService returns a token's service field: every address, by name and by IP, under which
// a client may look the token up. A client that finds no token for one server fails without trying
// the next.
func buildTokenService(ctx context.Context, servers []string) string {
	addresses := slices.Clone(servers)
	for _, server := range servers {
		host, port, _ := net.SplitHostPort(server) // member addresses are always HOST:PORT
		// Ignore a lookup error: the client could not dial that host either.
		ips, _ := net.DefaultResolver.LookupIP(ctx, "ip", host)
		for _, ip := range ips {
			addresses = append(addresses, formatJavaIP(ip)+":"+port)
		}
	}
	slices.Sort(addresses)
	return strings.Join(slices.Compact(addresses), ",")
}

// formatJavaIP formats ip as Java's InetAddress does, without abbreviating runs of zeros in IPv6 as
// "::".
func formatJavaIP(ip net.IP) string {
	if ip.To4() != nil {
		return ip.String()
	}
	var groups []string
	for pair := range slices.Chunk(ip, 2) {
		groups = append(groups, fmt.Sprintf("%x", int(pair[0])<<8|int(pair[1])))
	}
	return strings.Join(groups, ":")
}
