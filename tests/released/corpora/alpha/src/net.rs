fn retry() {
    back_off();
}
