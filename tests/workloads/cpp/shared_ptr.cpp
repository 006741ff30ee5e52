// make_shared puts the reference count beside the object. One thread copies the pointer for each
// request, and another only reads the object. With -DBOTH_COPY both only copy it.
#include "../c/harness.h"

#include <memory>
#include <vector>

struct Route {
    APART volatile uint64_t prefix = 24;
};

ALIGNED std::shared_ptr<Route> current;

static uint64_t dispatch(int id) {
    uint64_t requests = 0, state = id;
    for (; running(); requests++) {
        std::shared_ptr<Route> held = current;
        state = compute(state, 16);
    }
    return requests;
}

[[maybe_unused]] static uint64_t forward(int id) {
    const Route &route = *current;
    uint64_t packets = 0, address = id;
    for (; running(); packets++) address = compute(address + route.prefix, 6);
    return packets;
}

int main(int argc, char **argv) {
    // The count comes just before the object: take a block in which no line ends between them.
    std::vector<std::shared_ptr<Route>> routes;
    do current = routes.emplace_back(std::make_shared<Route>());
    while (uintptr_t(current.get()) % 64 == 0 && routes.size() < 8);
#ifdef BOTH_COPY
    return run(argv, dispatch, dispatch);
#else
    return run(argv, forward, dispatch);
#endif
}
