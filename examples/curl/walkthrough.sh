#!/usr/bin/env bash
# One review from start to outcome, with curl and jq. With an engine serving:
#
#   ASSIZE_TOKEN=$(cat assize-data/admin.token) examples/curl/walkthrough.sh
set -euo pipefail
server=${ASSIZE_SERVER:-http://127.0.0.1:8080}
admin=${ASSIZE_TOKEN:?set it to the token of an admin}
protocol_file=$(dirname "$0")/../../schemas/examples/single.yaml

# http TOKEN PATH [CURL OPTION...] prints the answer, or the refusal on standard error.
http() {
	local answer
	answer=$(curl -sS --fail-with-body -H "Authorization: Bearer $1" "$server$2" "${@:3}") || { echo "$answer" >&2; return 1; }
	echo "$answer"
}

# rpc TOKEN METHOD [JQ OPTION...] FILTER posts the JSON that jq builds, so values need no escaping.
rpc() {
	jq -n "${@:3}" | http "$1" "/assize.v1.$2" -H 'Content-Type: application/json' --data-binary @-
}

# 1. Create a submitter, a reviewer, and the reviewer's token.
sam=$(rpc "$admin" DirectoryService/CreateUser '{display_name: "Sam", roles: ["submitter"]}' | jq -r .user.id)
ana=$(rpc "$admin" DirectoryService/CreateUser '{display_name: "Ana"}' | jq -r .user.id)
reviewer=$(rpc "$admin" DirectoryService/CreateToken --arg ana "$ana" '{user_id: $ana, expires_in: "3600s"}' | jq -r .token)

# 2. Publish a protocol in which one reviewer decides.
protocol=$(rpc "$admin" ProtocolService/PublishProtocol --rawfile source "$protocol_file" \
	'{slug: "walkthrough", source: $source}' | jq -r .protocol.id)

# 3. Upload the file to review.
sha256=$(echo 'Run make, then make install.' | http "$admin" /artifacts --data-binary @- | jq -r .sha256)

# 4. Start a process on a subject that names the file.
process=$(rpc "$admin" ProcessService/StartProcess --arg protocol "$protocol" --arg sam "$sam" --arg sha256 "$sha256" '{
	protocol_id: $protocol,
	subject: {
		id: "guide-by-\($sam)", title: "Install guide", submitter_user_id: $sam,
		artifacts: [{key: "INSTALL.txt", media_type: "text/plain", sha256: $sha256}]
	}
}' | jq -r .process.id)
echo "process: $process"

# 5. As the reviewer, claim the seat and read the file that its bundle lists.
claim=$(rpc "$reviewer" ReviewService/ClaimReview --arg process "$process" '{process_id: $process, node_id: "tester"}')
uri=$(jq -r '.bundle.materials[0].uri' <<<"$claim")
material=$(http "$reviewer" "${uri#assize:/}")
echo "material: $material"

# 6. Submit the answer.
rpc "$reviewer" ReviewService/SubmitReview --arg process "$process" --argjson claim "$claim" '{
	process_id: $process, assignment_id: $claim.assignment.id,
	response: {worked: true}, rationale_md: "Both commands ran as written."
}' | jq -r '"assignment: \(.assignment.status)"'

# 7. Get the outcome.
rpc "$admin" ProcessService/GetProcess --arg process "$process" '{process_id: $process}' | jq -r '"outcome: \(.process.outcome)"'
