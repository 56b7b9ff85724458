package access_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/gate"
	. "github.com/assize/assize/internal/server/servertest"
)

// everyRPC returns the API's methods by their paths. It finds them in the descriptors, so a new one is among them.
func everyRPC() map[string]protoreflect.MethodDescriptor {
	methods := map[string]protoreflect.MethodDescriptor{}
	protoregistry.GlobalFiles.RangeFilesByPackage("assize.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			for service, j := file.Services().Get(i), 0; j < service.Methods().Len(); j++ {
				methods[fmt.Sprintf("/%s/%s", service.FullName(), service.Methods().Get(j).Name())] = service.Methods().Get(j)
			}
		}
		return true
	})
	return methods
}

// callRPC sends a method one JSON message, and returns the whole of its answer.
// A stream's messages are joined, with the bytes of each chunk in place of their base64.
func callRPC(t *testing.T, e *Engine, token, path string, method protoreflect.MethodDescriptor, body string) string {
	t.Helper()
	if !method.IsStreamingServer() && !method.IsStreamingClient() {
		_, reply := PostJSON(t, e.URL(), token, strings.TrimPrefix(path, "/assize.v1."), body)
		return reply
	}
	framed := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body))), body...)
	_, _, stream := Fetch(t, http.MethodPost, e.URL()+path, bytes.NewReader(framed), "Authorization", "Bearer "+token, "Content-Type", "application/connect+json")
	var text []byte
	for rest := []byte(stream); len(rest) > 0; {
		end := 5 + binary.BigEndian.Uint32(rest[1:])
		var message struct{ Chunk []byte }
		if Must(0, json.Unmarshal(rest[5:end], &message))(t); message.Chunk == nil {
			message.Chunk = rest[5:end]
		}
		text, rest = append(text, message.Chunk...), rest[end:]
	}
	return string(text)
}

func callMCP(t *testing.T, e *Engine, token, method, params string) string {
	t.Helper()
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)
	_, _, reply := Fetch(t, http.MethodPost, e.URL()+"/mcp", strings.NewReader(body),
		"Authorization", "Bearer "+token, "Content-Type", "application/json", "Accept", "application/json, text/event-stream")
	return reply
}

type tool struct {
	Name        string
	InputSchema struct{ Properties map[string]json.RawMessage }
}

func everyTool(t *testing.T, e *Engine) []tool {
	t.Helper()
	var listed struct{ Result struct{ Tools []tool } }
	Must(0, json.Unmarshal([]byte(callMCP(t, e, e.Admin.Token, "tools/list", "{}")), &listed))(t)
	return listed.Result.Tools
}

func rowNames(kind access.Kind) (names []string) {
	for _, row := range access.Table(kind) {
		if row != access.ReplayForSubmitter {
			names = append(names, row.Name)
		}
	}
	slices.Sort(names)
	return names
}

func TestEveryRPCAndToolHasOneRow(t *testing.T) {
	t.Parallel()
	served := map[access.Kind][]string{}
	for _, method := range everyRPC() {
		served[access.RPC] = append(served[access.RPC], string(method.Name()))
	}
	for _, tool := range everyTool(t, Start(t)) {
		served[access.Tool] = append(served[access.Tool], tool.Name)
	}
	for _, kind := range []access.Kind{access.RPC, access.Tool} {
		if slices.Sort(served[kind]); !slices.Equal(served[kind], rowNames(kind)) {
			t.Errorf("the engine serves\n%v\nand the table has\n%v", served[kind], rowNames(kind))
		}
	}
}

func TestNoPageIsMountedWithoutARow(t *testing.T) {
	t.Parallel()
	defer func() {
		if cause := fmt.Sprint(recover()); !strings.Contains(cause, "no row") {
			t.Errorf("mounting it gave %s", cause)
		}
	}()
	gate.Handle(http.NewServeMux(), "GET /audit/new", http.NotFoundHandler())
}

func TestEveryEventHasAnAuthorityInOneAggregate(t *testing.T) {
	t.Parallel()
	kinds := new(ev.Event).ProtoReflect().Descriptor().Fields()
	for i := range kinds.Len() {
		event := new(ev.Event)
		event.ProtoReflect().Mutable(kinds.Get(i))
		authorities := slices.DeleteFunc([]access.Authority{
			access.ProcessAuthority(event, false), access.RunAuthority(event), access.SampleAuthority(event),
			access.CatalogAuthority(event, catalog.New(), ""), access.DirectoryAuthority(event, directory.New(), nil, access.Version{}),
		}, func(authority access.Authority) bool { return authority == access.Authority{} })
		if len(authorities) != 1 {
			t.Errorf("%s has the authorities %v", kinds.Get(i).Name(), authorities)
		}
	}
}

// Old commits are audited by these. To change one, give access.Version a field for it.
func TestTheRolesThatReleasedCommitsNeededStayTheSame(t *testing.T) {
	t.Parallel()
	for need, operations := range map[access.Need][]*access.Operation{
		access.Reviewer:                {access.ClaimReview, access.SubmitReview, access.DeclineReview},
		access.Author:                  {access.PublishProtocol, access.PublishContract, access.PublishSkill},
		access.Platform:                {access.StartProcess, access.RetryProcess, access.StartAuditSample, access.CancelProcess, access.StartRun, access.ReportStage, access.CancelRun},
		access.Delegate | access.Admin: {access.SyncUser, access.SyncOrganization},
		access.Admin: {
			access.CreateUser, access.UpdateUser, access.EraseUser, access.CreateOrganization, access.UpdateOrganizationMembers, access.CreateToken,
			access.RevokeToken, access.EraseFile, access.RotateKey, access.YankProtocol, access.YankContract, access.YankSkill,
		},
	} {
		for _, operation := range operations {
			if operation.Needs != need {
				t.Errorf("%s now needs %v", operation.Name, operation.Needs.Roles().Names())
			}
		}
	}
}

func TestEachRoleIsRefusedExactlyWhatTheTableSays(t *testing.T) {
	t.Parallel()
	e := Start(t)
	user := e.User("Someone")
	_, cookie := e.SignIn(user)
	refusedForRole := regexp.MustCompile(`(?i)this needs the .* role|reviewing needs the reviewer role`)
	for _, name := range directory.Roles(1<<7 - 1).Names() {
		e.SetRoles(user, name)
		roles := Must(directory.ParseRoles([]string{name}))(t)
		check := func(row *access.Operation, reply string) {
			// A caller who may do it only to some things is refused or not according to what they name.
			if refused := refusedForRole.MatchString(reply); refused == row.Needs.MetBy(roles) && (refused || !row.Admits().MetBy(roles)) {
				t.Errorf("to the %s role, %s gives %.300s", name, row.Name, reply)
			}
		}
		for path, method := range everyRPC() {
			body := "{}"
			if method.Name() == "Watch" {
				body = `{"cursor": "none"}` // or it would never end
			}
			check(access.Row(access.RPC, string(method.Name())), callRPC(t, e, user.Token, path, method, body))
		}
		for _, row := range access.Table(access.Route) {
			method, path, _ := strings.Cut(row.Name, " ")
			if row.Needs&(access.Public|access.AnyCaller) == 0 && !strings.Contains(path, "{ticket}") {
				_, _, reply := Fetch(t, method, e.URL()+path, nil, "Cookie", cookie, "Authorization", "Bearer "+user.Token)
				check(row, reply)
			}
		}
	}
}
