// Package manual reads the repository's Markdown, so that tests can run what it says.
package manual

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// Root is the repository, as the tests in e2e/ see it.
var Root = os.DirFS("..")

var markdown = goldmark.New(goldmark.WithExtensions(extension.Table), goldmark.WithParserOptions(parser.WithAutoHeadingID()))

// Page is what tests need of a Markdown file.
type Page struct {
	// Path is relative to Root.
	Path string
	// Blocks are the texts of the fenced blocks.
	Blocks []string
	// Anchors are the ids of the headings.
	Anchors  []string
	Passages []Passage
}

// Passage is a paragraph, an item of a list or a cell of a table.
type Passage struct {
	// Names are the texts in backquotes.
	Names []string
	// Links are those that stay inside the repository.
	Links []Link
}

// Link is a path relative to Root, and perhaps a heading there.
type Link struct{ Path, Anchor string }

// Files lists the repository's own files that have one of the endings.
func Files(t testing.TB, endings ...string) (paths []string) {
	t.Helper()
	err := fs.WalkDir(Root, ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if name := entry.Name(); entry.IsDir() && file != "." && (name[0] == '.' || name == "node_modules" || name == "dist") {
			return fs.SkipDir
		}
		if slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(file, ending) }) {
			paths = append(paths, file)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

// Source returns the content of a file under Root.
func Source(t testing.TB, file string) string {
	t.Helper()
	content, err := fs.ReadFile(Root, file)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// Read parses a Markdown file under Root.
func Read(t testing.TB, file string) *Page {
	t.Helper()
	page, source := &Page{Path: file}, []byte(Source(t, file))
	// The walk fails only if its visitor does.
	_ = ast.Walk(markdown.Parser().Parse(text.NewReader(source)), func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if entering {
			page.note(node, source)
		}
		return ast.WalkContinue, nil
	})
	return page
}

func (p *Page) note(node ast.Node, source []byte) {
	if node.Type() != ast.TypeInline {
		p.Passages = append(p.Passages, Passage{})
	}
	passage := &p.Passages[len(p.Passages)-1]
	switch node := node.(type) {
	case *ast.FencedCodeBlock:
		p.Blocks = append(p.Blocks, string(node.Lines().Value(source)))
	case *ast.Heading:
		id, _ := node.AttributeString("id")
		p.Anchors = append(p.Anchors, string(id.([]byte)))
	case *ast.Text:
		if node.Parent().Kind() == ast.KindCodeSpan {
			passage.Names = append(passage.Names, string(node.Value(source)))
		}
	case *ast.Link:
		passage.link(p.Path, string(node.Destination))
	case *ast.Image:
		passage.link(p.Path, string(node.Destination))
	}
}

func (p *Passage) link(from, destination string) {
	if strings.Contains(destination, "://") {
		return
	}
	target, anchor, _ := strings.Cut(destination, "#")
	if target == "" {
		target = path.Base(from)
	}
	p.Links = append(p.Links, Link{Path: path.Join(path.Dir(from), target), Anchor: anchor})
}

// Snippet returns the one fenced block of a page that holds the marker. A call with
// literal arguments claims that block, and a test in e2e/ fails for a block that has no such call.
func Snippet(t testing.TB, page, marker string) string {
	t.Helper()
	found := slices.DeleteFunc(Read(t, page).Blocks, func(block string) bool { return !strings.Contains(block, marker) })
	if len(found) != 1 {
		t.Fatalf("%s has %d fenced blocks with %q, want one", page, len(found), marker)
	}
	return found[0]
}
