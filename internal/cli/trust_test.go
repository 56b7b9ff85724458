package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAReceiptIsReadFromAReplyOfAnySize(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "reply.json")
	deep := strings.Repeat("[", 104) + strings.Repeat("]", 104)
	reply := `{"bundle":["` + strings.Repeat("a", 5<<20) + `",` + deep + `],"receipt":{"process_id":"rpr_1"}}`
	if err := os.WriteFile(path, []byte(reply), 0o600); err != nil {
		t.Fatal(err)
	}
	if receipt, err := newApp(new(globals)).readReceipts([]string{path}); err != nil || receipt[0].GetProcessId() != "rpr_1" {
		t.Errorf("got %v, %v", receipt, err)
	}
}
