package identity

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"
)

// bundleFile is the name of the file, next to RenewedFile, that holds the latest Credential.CA. Its
// first line is a checksum, because no signature covers the revoked keys or the retirements.
const bundleFile = "ca.pem"

// encodeBundleFile returns the content of a bundleFile that holds ca.
func encodeBundleFile(ca string) []byte {
	return fmt.Appendf(nil, "# sha256 %x\n%s", sha256.Sum256([]byte(ca)), ca)
}

// readBundleFile returns the CA in the bundleFile at path.
func readBundleFile(path string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	_, ca, _ := strings.Cut(string(content), "\n")
	if string(content) != string(encodeBundleFile(ca)) {
		return "", errors.New("checksum mismatch")
	}
	return ca, nil
}
