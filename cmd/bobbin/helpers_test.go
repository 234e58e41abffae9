package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
)

// A jsonObject is a command's JSON output as a script sees it, with no dependence on Go types.
type jsonObject map[string]json.RawMessage

func decodeJSON[T any](t require.TestingT, text string) (value T) {
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

// requireJSONFields checks that actual has every field of expectedJSON. It ignores other fields.
func requireJSONFields(t require.TestingT, expectedJSON string, actual jsonObject) {
	for key, value := range decodeJSON[jsonObject](t, expectedJSON) {
		require.Contains(t, actual, key)
		require.JSONEq(t, string(value), string(actual[key]), key)
	}
}

// requireFailure checks that a command exited 1, printed expectedError to standard error, and
// printed nothing to standard output.
func requireFailure(t *testing.T, result deploytest.Result, expectedError string) {
	t.Helper()
	requireExit(t, result, 1, expectedError)
}

// requireExit is like requireFailure, for any exit status.
func requireExit(t *testing.T, result deploytest.Result, expectedStatus int, expectedError string) {
	t.Helper()
	require.Equal(t, expectedStatus, result.Code, result)
	require.Contains(t, result.Stderr, expectedError)
	require.Empty(t, result.Stdout)
}

// writeTempFile writes text to a new temporary file, and returns its path.
func writeTempFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// readDocCodeBlocks returns the fenced code blocks in docs/fileName that are tagged with language.
func readDocCodeBlocks(t *testing.T, fileName, language string) (blocks []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", "docs", fileName))
	require.NoError(t, err)
	for _, match := range regexp.MustCompile("(?s)```(\\w*)\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		if match[1] == language {
			blocks = append(blocks, match[2])
		}
	}
	require.NotEmpty(t, blocks)
	return blocks
}
