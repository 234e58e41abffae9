package output

import (
	"bufio"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"io"
	"iter"

	"github.com/spf13/cobra"
)

// PrintSeq is Print for a list that may not fit in memory. It stops at the first error of items. The
// JSON array is then left unterminated, so that a script cannot mistake it for the whole list.
func PrintSeq[T any](cmd *cobra.Command, items iter.Seq2[T, error], printText func(io.Writer, iter.Seq2[T, error]) error) error {
	if !IsJSON(cmd) {
		return printText(cmd.OutOrStdout(), items)
	}
	buffer := bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10)
	encoder := newJSONEncoder(buffer)
	if err := encoder.WriteToken(jsontext.BeginArray); err != nil {
		return err
	}
	for item, err := range items {
		if err == nil {
			err = jsonv2.MarshalEncode(encoder, &item)
		}
		if err != nil {
			return err
		}
	}
	if err := encoder.WriteToken(jsontext.EndArray); err != nil {
		return err
	}
	return buffer.Flush()
}

// newJSONEncoder returns an encoder that, unlike json.Encoder, streams the output and indents it in
// the same pass.
func newJSONEncoder(w io.Writer) *jsontext.Encoder {
	return jsontext.NewEncoder(w, json.DefaultOptionsV1(), jsontext.EscapeForHTML(false), jsontext.WithIndent("  "))
}
