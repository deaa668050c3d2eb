package gateway_test

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lastword-gateway/lastword/internal/encoding/shortzstd"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/conversation"
	"github.com/lastword-gateway/lastword/internal/session/run"
	"github.com/lastword-gateway/lastword/internal/session/workfolder"
	"github.com/lastword-gateway/lastword/internal/store"
)

// The census compares an archive of the newest format with the source. It finds a kind of record that
// no session has, and a field that is zero in all of them, as a new or a renamed one is. It looks into
// the head, the hot state, the state, and the records in recordTypes. The content of other records, and
// whatever is outside sessions, is left to the scenes' checks.

// notArchived gives the reason for each field or kind of record that an archive need not have.
var notArchived = map[string]string{
	"conversation.version.number": inMemory,
	"heal.Spent.Forbidden":        inMemory,
	"jobs.Ledger.finalized":       inMemory,
	"session.state.jobPlaces":     inMemory,
	"run.Sync.Active":             inResponses,
	"workfolder.Copy.Files":       inResponses,
}

const inMemory, inResponses = "it is only in memory", "it is only in responses"

var conversationState = typeOfField[conversation.Conversation]("state")

// recordTypes are by a record's name, or by its name up to the last slash.
var recordTypes = map[string]reflect.Type{
	"chat/v/":              typeOfField[conversation.Conversation]("versions").Elem(),
	"chat/undo":            typeOfField[conversation.Conversation]("journal"),
	"turn/":                reflect.TypeFor[session.Turn](),
	"steps/":               reflect.TypeFor[session.Timeline](),
	"service/":             reflect.TypeFor[run.Execution](),
	run.Record:             reflect.TypeFor[run.Run](),
	workfolder.CopyRecord:  reflect.TypeFor[workfolder.Copy](),
	workfolder.FilesRecord: reflect.TypeFor[[]workfolder.Entry](),
}

func typeOfField[T any](name string) reflect.Type {
	field, _ := reflect.TypeFor[T]().FieldByName(name)
	return field.Type
}

// census is a store.Sink. held has each field, as "package.Type.Field", and each kind of record.
type census struct {
	held map[string]bool
}

func wantEverythingHeld(t *testing.T, st store.Store) {
	c := census{held: map[string]bool{}}
	for _, kind := range recordKinds(t) {
		c.held[kind] = false
	}
	mustSucceed(t, st.EveryID(t.Context(), func(ids []string) error {
		for _, id := range ids {
			mustSucceed(t, st.Dump(t.Context(), id, c))
		}
		return nil
	}))
	for _, name := range slices.Sorted(maps.Keys(c.held)) {
		if !c.held[name] && notArchived[name] == "" {
			t.Errorf("the archive has no %s; store it in a scene, and write the archives again as CONTRIBUTING.md says", name)
		}
	}
	for name := range notArchived {
		if held, exists := c.held[name]; held || !exists {
			t.Errorf("notArchived need not list %s", name)
		}
	}
}

func (c census) Begin(snapshot store.Snapshot) error {
	s, err := session.Load("", snapshot)
	if err != nil {
		return err
	}
	for _, part := range []string{"Head", "hot", "state"} {
		c.count("", reflect.ValueOf(s).FieldByName(part))
	}
	return c.countJSON(conversationState, s.ConversationState().Data)
}

func (census) Block(int, store.Block) error { return nil }

func (c census) Record(name string, value []byte) (err error) {
	for kind := range c.held {
		if kind == name || (strings.ContainsAny(kind[len(kind)-1:], "/#") && strings.HasPrefix(name, kind)) {
			c.held[kind] = true
		}
	}
	kind := name[:strings.LastIndex(name, "/")+1]
	if kind == "chat/v/" {
		if value, err = shortzstd.Decompress(value); err != nil {
			return err
		}
	}
	if recordTypes[name] != nil {
		kind = name
	}
	return c.countJSON(recordTypes[kind], value)
}

func (c census) countJSON(of reflect.Type, data []byte) error {
	if of == nil || data == nil {
		return nil
	}
	value := reflect.New(of)
	err := json.Unmarshal(data, value.Interface())
	c.count("", value)
	return err
}

// count notes which fields inside a value are set. owner stands for the name of a struct that has none.
func (c census) count(owner string, value reflect.Value) {
	switch value.Kind() { //nolint:exhaustive // Others have no fields.
	case reflect.Pointer:
		c.count(owner, value.Elem())
	case reflect.Slice, reflect.Map:
		for _, element := range value.Seq2() {
			c.count(owner, element)
		}
	case reflect.Struct:
		if value.Type().Name() != "" {
			owner = value.Type().String()
		}
		for field, inner := range value.Fields() {
			name := owner + "." + field.Name
			c.held[name] = c.held[name] || !inner.IsZero()
			c.count(name, inner)
		}
	}
}

var recordPath = regexp.MustCompile(`^[a-z]+/[a-z/]*$`)

// recordKinds reads the names of records, or how they start, from the source of the packages that
// write them. Those are the strings that look like a path, the constants whose names end in "Record",
// and the first arguments of recordName.
func recordKinds(t *testing.T) (kinds []string) {
	text := func(e ast.Expr) (text string) {
		if literal, ok := e.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			text, _ = strconv.Unquote(literal.Value)
		}
		return text
	}
	inspect := func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.ImportSpec:
			return false
		case *ast.BasicLit:
			if recordPath.MatchString(text(node)) {
				kinds = append(kinds, text(node))
			}
		case *ast.ValueSpec:
			for i, value := range node.Values {
				if strings.HasSuffix(node.Names[i].Name, "Record") && text(value) != "" {
					kinds = append(kinds, text(value))
				}
			}
		case *ast.CallExpr:
			if name, ok := node.Fun.(*ast.Ident); ok && name.Name == "recordName" {
				kinds = append(kinds, text(node.Args[0])+"/", text(node.Args[0])+"#")
				return false
			}
		}
		return true
	}
	for _, folder := range []string{"session", "log", "transfer"} {
		mustSucceed(t, filepath.WalkDir("../internal/"+folder, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err == nil {
				ast.Inspect(file, inspect)
			}
			return err
		}))
	}
	return kinds
}
