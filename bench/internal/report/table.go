// Package report turns results into Markdown, and puts it in its place in a document.
package report

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// table is a Markdown table that also reads well in a terminal. Columns with nothing in them are left out.
type table struct {
	header []string
	labels int // how many columns, from the left, hold text and not figures
	rows   [][]string
}

func (t *table) add(cells ...string) { t.rows = append(t.rows, cells) }

func (t *table) String() string {
	if len(t.rows) == 0 {
		return ""
	}
	lines := make([]string, 2+len(t.rows))
	for col, title := range t.header {
		if !slices.ContainsFunc(t.rows, func(row []string) bool { return row[col] != "" }) {
			continue
		}
		width := max(utf8.RuneCountInString(title), 3)
		for _, row := range t.rows {
			width = max(width, utf8.RuneCountInString(row[col]))
		}
		cell := func(text string) string {
			space := strings.Repeat(" ", width-utf8.RuneCountInString(text))
			if col < t.labels {
				return "| " + text + space + " "
			}
			return "| " + space + text + " "
		}
		dashes := strings.Repeat("-", width)
		if col >= t.labels {
			dashes = dashes[1:] + ":"
		}
		lines[0] += cell(title)
		lines[1] += cell(dashes)
		for i, row := range t.rows {
			lines[2+i] += cell(row[col])
		}
	}
	return strings.Join(lines, "|\n") + "|"
}

// paragraphs joins the parts that are not empty.
func paragraphs(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(p string) bool { return p == "" }), "\n\n")
}
